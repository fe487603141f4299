"""The forms that issue a token and add grants to one."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.db.models import QuerySet
from django.urls import reverse
from unfold.widgets import UnfoldAdminMultipleAutocompleteWidget

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Grant, Token, granted_model
from stardust_mcp.access.scope import ALL, GrantType, Level, Scope

LIFETIMES = {"1h": "1 hour", "24h": "1 day", "7d": "7 days", "30d": "30 days", "90d": "90 days", "never": "Never"}


def grantable(kind: str, scope: Scope, needed: int) -> QuerySet[Any]:
    model: Any = granted_model(kind)
    rows: QuerySet[Any] = model.restrict(scope, needed)
    return rows


class GrantsForm(forms.Form):
    """For each type of grant: a picker, an "all" box and a level."""

    def __init__(self, *args: Any, scope: Scope, needed: int, **kwargs: Any) -> None:
        """Only rows on which `scope` holds the level `needed` can be picked."""
        super().__init__(*args, **kwargs)
        self.scope, self.is_platform_wide = scope, scope.covers_all(GrantType.values)
        levels = [(each.value, each.label) for each in Level if each <= scope.highest]
        for kind in GrantType.values:
            search = {"data-ajax--url": f"{reverse('admin:access_token_pick')}?type={kind}", "data-width": "100%"}
            picker = UnfoldAdminMultipleAutocompleteWidget(search)
            picker.attrs["data-placeholder"] = "Type to search"
            self.fields[f"{kind}s"] = forms.TypedMultipleChoiceField(
                coerce=int, required=False, widget=picker, choices=self._picked(kind, picker, needed)
            )
            if self.is_platform_wide:
                self.fields[f"all_{kind}s"] = forms.BooleanField(required=False)
            self.fields[f"{kind}_level"] = forms.TypedChoiceField(coerce=int, choices=levels, required=False)
            self.fields[f"{kind}_level"].widget.attrs["aria-label"] = f"Level on {kind}s"

    def _picked(self, kind: str, picker: forms.Widget, needed: int) -> list[tuple[int, str]]:
        """Only the rows that were picked are loaded, however many there are to pick from."""
        sent = picker.value_from_datadict(self.data, self.files, f"{kind}s") or ()
        ids = [int(text) for text in sent if text.isdecimal() and len(text) < 19]
        return list(grantable(kind, self.scope, needed).filter(pk__in=ids).values_list("pk", "name"))

    def grant_rows(self) -> Iterator[tuple[forms.BoundField | None, ...]]:
        for kind in GrantType.values:
            yield self[f"{kind}s"], self[f"all_{kind}s"] if self.is_platform_wide else None, self[f"{kind}_level"]

    def clean(self) -> dict[str, Any] | None:
        for grant in [] if self.errors or self.is_platform_wide else self.grants():
            if not grant.project_ids <= self.scope.project_ids(grant.level):
                raise forms.ValidationError(f"You cannot grant {grant}, which is more than your role there allows.")
        return super().clean()

    def grants(self) -> list[Grant]:
        chosen = self.cleaned_data
        return [
            Grant(resource_type=kind, resource_id=target, level=chosen[f"{kind}_level"] or Level.READ)
            for kind in GrantType.values
            for target in ([ALL] if chosen.get(f"all_{kind}s") else dict.fromkeys(chosen[f"{kind}s"]))
        ]


class IssueForm(GrantsForm, forms.ModelForm[Token]):
    lifetime = forms.ChoiceField(
        label="Expires after", choices=list(LIFETIMES.items()), initial="30d", widget=forms.RadioSelect
    )

    approval = forms.TypedChoiceField(
        label="A person must approve",
        coerce=int,
        choices=[("", "nothing"), (Level.SHELL.value, "shell"), (Level.OPERATE.value, "operate and shell")],
        required=False,
        empty_value=None,
    )

    class Meta:
        model = Token
        fields = ("name", "approval", "owner", "tools", "actions", "rate", "networks", "remark")
        widgets = {
            "name": forms.TextInput(attrs={"autofocus": True, "placeholder": "Who or what will use it"}),
            "remark": forms.Textarea(attrs={"rows": 2}),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.is_platform_wide:
            del self.fields["owner"], self.fields["rate"]
            self.instance.owner_id = self.scope.actor.id

    def further_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.Meta.fields[2:] if name in self.fields]

    def has_further_errors(self) -> bool:
        return any(field.errors for field in self.further_fields())

    def issue(self) -> str:
        self.instance.expire_time = tokens.end_of(tokens.parse_lifetime(self.cleaned_data["lifetime"]))
        return tokens.issue(self.instance, self.grants())
