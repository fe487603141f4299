"""What a person allows a client."""

from typing import Any

from django import forms

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Grant, Token
from stardust_mcp.access.scope import ALL, GrantType, Level, Scope
from stardust_mcp.console.admin.token_forms import IssueForm
from stardust_mcp.fleet.models import Project


class ConsentForm(forms.Form):
    projects = forms.TypedMultipleChoiceField(
        coerce=int,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Pick at least one project.", "invalid_choice": "That is not a project of yours."},
    )
    level = forms.TypedChoiceField(
        coerce=int,
        initial=Level.READ.value,
        widget=forms.RadioSelect,
        help_text="read: status and logs. operate: also restarts, config and deploys. shell: any command.",
        error_messages={"invalid_choice": "That is more than your roles allow."},
    )
    approval = IssueForm.base_fields["approval"]
    lifetime = IssueForm.base_fields["lifetime"]

    def __init__(self, *args: Any, scope: Scope, **kwargs: Any) -> None:
        """As in the admin, it takes an operator to issue a token for a project."""
        super().__init__(*args, **kwargs)
        self.scope = scope
        self.choices = list(Project.restrict(scope, Level.OPERATE).order_by("name").values_list("pk", "name"))
        if scope.covers_all(GrantType.values):
            self.choices.insert(0, (ALL, "All, future ones too"))
        elif len(self.choices) == 1:
            self.initial["projects"] = [self.choices[0][0]]
        fields: Any = self.fields
        fields["projects"].choices = self.choices
        fields["level"].choices = [(each.value, each.label) for each in Level if each <= scope.highest]

    def clean(self) -> dict[str, Any] | None:
        if not self.errors:
            level = Level(self.cleaned_data["level"])
            allowed, picked = self.scope.project_ids(level), self.cleaned_data["projects"]
            beyond = [name for pk, name in self.choices if pk in picked and allowed.isdisjoint([pk, ALL])]
            if beyond:
                self.add_error("level", f"Your role in {', '.join(beyond)} does not allow {level.label}.")
        return super().clean()

    def token(self) -> Token:
        expire_time = tokens.end_of(tokens.parse_lifetime(self.cleaned_data["lifetime"]))
        return Token(approval=self.cleaned_data["approval"], expire_time=expire_time)

    def grants(self) -> list[Grant]:
        picked, level = self.cleaned_data["projects"], self.cleaned_data["level"]
        targets = [ALL] if ALL in picked else dict.fromkeys(picked)
        return [Grant(resource_type=GrantType.PROJECT, resource_id=target, level=level) for target in targets]
