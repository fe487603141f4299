from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminPasswordWidget

from stardust_mcp.access.scope import MANAGE, GrantType, Scope
from stardust_mcp.admin_ui import ui
from stardust_mcp.core import notifications
from stardust_mcp.core.models import Receiver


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

    @ui.button("Send a test")
    def test(self, request: HttpRequest, receiver: Receiver) -> str:
        notifications.send_test(receiver)
        return f"{receiver} took the test message."
