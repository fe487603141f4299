"""Choosing entries. The admin's filters and the command line's are this one form."""

from datetime import datetime
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet

from stardust_mcp.audit.labels import row_named, rows_of, touching
from stardust_mcp.audit.models import Entry, Kind, Outcome
from stardust_mcp.core.queries import containing, equal_to
from stardust_mcp.core.times import parse_time

SEARCHED = (
    *("actor_name", "approver", "tool", "action"),
    *("arguments", "full_arguments", "error", "caller_ip", "client_name"),
)
MAX_ID = 2**63 - 1


def _text(label: str, placeholder: str) -> forms.CharField:
    widget = forms.TextInput(attrs={"placeholder": placeholder})
    return forms.CharField(label=label, required=False, max_length=200, widget=widget)


class Selection(forms.Form):
    q = _text("Search", "who, approver, arguments, error, address")
    token = _text("Token", "name")
    action = _text("Action or tool", "node_send_command")
    resource = _text("Resource", "node:web-1")
    outcome = forms.ChoiceField(required=False, choices=[("", "any"), *Outcome.choices])
    held = forms.ChoiceField(
        label="Held for approval", required=False, choices=[("", "any"), ("yes", "yes"), ("no", "no")]
    )
    kind = forms.ChoiceField(required=False, choices=[("", "any"), *Kind.choices])
    since = _text("Since", "12h, 7d or a date")
    until = _text("Until", "now")
    token_id = forms.IntegerField(required=False, min_value=1, max_value=MAX_ID, widget=forms.HiddenInput)

    def clean_resource(self) -> Q | None:
        text: str = self.cleaned_data["resource"]
        return touching(text) if text else None

    def clean_since(self) -> datetime | None:
        return _moment(self.cleaned_data["since"])

    def clean_until(self) -> datetime | None:
        return _moment(self.cleaned_data["until"])

    def entries(self, among: QuerySet[Entry]) -> QuerySet[Entry]:
        """Newest first. Raises the form's errors, so that a mistyped filter never selects everything."""
        if not self.is_valid():
            raise ValidationError(self.errors.as_data())
        chosen: dict[str, Any] = {name: value or None for name, value in self.cleaned_data.items()}
        action = chosen["action"] and chosen["action"].lower()
        return among.filter(
            containing(chosen["q"], *SEARCHED),
            _by_token(chosen["token"]) if chosen["token"] else Q(),
            _by_token_id(chosen["token_id"]) if chosen["token_id"] else Q(),
            Q(action=action) | Q(tool=action) if action else Q(),
            chosen["resource"] or Q(),
            Q(held=chosen["held"] == "yes") if chosen["held"] else Q(),
            equal_to(
                outcome=chosen["outcome"],
                kind=chosen["kind"],
                time__gte=chosen["since"],
                time__lt=chosen["until"],
            ),
        ).order_by("-pk")


def _by_token(name: str) -> Q:
    """The token that has the name now, and any that had it at the time."""
    named_then = Q(token_id__isnull=False, actor_name__iexact=name)
    named_then |= _refused_as(name)
    token = row_named("token", name)
    return named_then | Q(token_id=token.pk) if token else named_then


def _by_token_id(token_id: int) -> Q:
    token = rows_of([label := f"token:{token_id}"]).get(label)
    return Q(token_id=token_id) | (_refused_as(token.name) if token else Q())


def _refused_as(name: str) -> Q:
    """Attempts with a token that was disabled, expired or used from elsewhere. Only the reason names it."""
    return Q(kind=Kind.AUTHENTICATION) & containing(f"The token {name!r} ", "error")


def _moment(text: str) -> datetime | None:
    try:
        return parse_time(text) if text else None
    except ValueError as error:
        raise ValidationError(f"{error}.") from None
