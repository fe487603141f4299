from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from unfold.widgets import UnfoldAdminPasswordWidget

from stardust_mcp.access.scope import MANAGE, GrantType, Scope
from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core import notifications
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.cli import explain
from stardust_mcp.core.models import Receiver, validate_apprise_url
from stardust_mcp.core.text import storable
from stardust_mcp.protocol.failures import Failed


class ReceiverForm(forms.ModelForm[Receiver]):
    """The URL holds a credential, so it is never sent back to a browser."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not (url := self.fields.get("url")):
            return  # the user may only look
        url.widget = UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password"})
        if self.instance.pk:
            url.required, self.initial["url"] = False, ""
            url.widget.attrs["placeholder"] = "Unchanged"

    def clean_url(self) -> str:
        return str(self.cleaned_data["url"] or self.instance.url)


@admin.register(Receiver)
class ReceiverAdmin(ui.ModelAdmin):
    icon, position = "notifications", 10
    member_levels = dict.fromkeys(("view", "add", "change", "delete"), MANAGE)
    form = ReceiverForm
    change_form_template = "console/receiver.html"
    list_display = ("name", "service", "project", "enable", "undelivered")
    readonly_fields = ("service",)
    search_fields = ("name",)

    def restrict(self, scope: Scope, level: int) -> QuerySet[Receiver]:
        return Receiver.objects.filter(scope.covering({GrantType.PROJECT: "project_id"}, level))

    def get_queryset(self, request: HttpRequest) -> Any:
        failing = Count("notification", filter=Q(notification__attempts__gt=0))
        return super().get_queryset(request).select_related("project").annotate(failing=failing).order_by("name")

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        may_write = self.permits(request, "change" if obj else "add", obj)
        return ("name", "url" if may_write else "service", "project", "enable")

    def service(self, receiver: Receiver) -> str:
        return receiver.url.partition("://")[0]

    def undelivered(self, receiver: Receiver) -> str:
        count = vars(receiver)["failing"]
        return ui.badge(count, "danger") if count else "-"

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        receiver = kwargs.get("obj")
        if self.permits(request, "change" if receiver else "add", receiver):
            context["test_url"] = self.url("test", receiver.pk) if receiver else self.url("test_new")
        return super().render_change_form(request, context, *args, **kwargs)

    # Without labels, since the button is inside the form, where the URL is typed.
    @ui.button("")
    def test(self, request: HttpRequest, receiver: Receiver) -> Outcome:
        return _send_test(request, receiver)

    @ui.button("", permission="add", on_row=False)
    def test_new(self, request: HttpRequest) -> Outcome:
        return _send_test(request, None)


def _send_test(request: HttpRequest, receiver: Receiver | None) -> HttpResponse:
    """Answers with a part of the page, so that what was typed stays in the form and is not sent back."""
    typed = storable(request.POST.get("url", "")).strip()
    try:
        if not (url := typed or (receiver and receiver.url)):
            raise Failed("Type a URL first.")
        validate_apprise_url(url)
        if typed:  # no saved row tells of this address
            details = {"service": typed.partition("://")[0]}
            record_change(Actor.of_request(request), "receiver_test", details, [receiver] if receiver else [])
        notifications.send_test(url)
        tone, text = "success", "The service took the test message." + (" The URL is not saved yet." if typed else "")
    except (Failed, ValidationError) as error:
        tone, text = "danger", explain(error)
    return HttpResponse(format_html('<p class="sd-note sd-{}" id="test-outcome">{}</p>', tone, text))
