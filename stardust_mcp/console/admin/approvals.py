import json
import re
from collections.abc import Mapping
from typing import Any

from django.contrib import admin
from django.db.models import Case, Q, QuerySet, When
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from django.utils.text import Truncator

from stardust_mcp.access import approvals
from stardust_mcp.access.models import Approval, Token
from stardust_mcp.admin_ui import ui
from stardust_mcp.core.text import visible
from stardust_mcp.jobs.models import Job


def _is_pending(approval: Approval) -> bool:
    return approval.state == Approval.Status.PENDING


@admin.register(Approval)
class ApprovalAdmin(ui.ReadOnlyAdmin):
    icon, position = "how_to_reg", 20
    list_display = ("call", "state", "actor_name", "affects", "asked", "decided_by")
    list_filter = ("status",)
    search_fields = ("actor_name", "auth_action", "reason")

    def sidebar_count(self, request: HttpRequest) -> int:
        return (approvals.pending() & self.permitted(request, "view")).count()

    def permits(self, request: HttpRequest, permission: str, row: Any = None, level: int | None = None) -> bool:
        person = ui.principal_of(request)
        if permission == "approve" and row:
            return approvals.may_approve(person, row.auth.actor, row.project_ids)
        if permission in ("approve", "deny"):
            decidable = Approval.objects.filter(Approval.decidable_by(person.scope))
            return decidable.filter(pk=row.pk).exists() if row else bool(person.scope.approves)
        if permission == "view" and row is None:
            return self.holds(request, "view") or bool(person.scope.grants or self.permitted(request, "view").exists())
        return self.permitted(request, "view").filter(pk=row.pk).exists() if permission == "view" else False

    def permitted(self, request: HttpRequest, permission: str) -> QuerySet[Approval]:
        """Whoever asked sees their request, also if a permission and no role let them ask."""
        everything = Approval.objects.all()
        return everything if self.holds(request, "view") else Approval.restrict(ui.principal_of(request).scope)

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        pending = Q(status=Approval.Status.PENDING, expire_time__gt=timezone.now())
        return [Case(When(pending, then=0), default=1).asc(), "-pk"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Approval]:
        return super().get_queryset(request).defer("request_json")

    def call(self, approval: Approval) -> str:
        return f"#{approval.pk} {approval.auth_action}"

    def state(self, approval: Approval) -> str:
        return ui.badge(approval.state)

    def affects(self, approval: Approval) -> str:
        return visible(Truncator(approval.target_names).chars(60))

    @admin.display(ordering="create_time")
    def asked(self, approval: Approval) -> str:
        return ui.ago(approval.create_time)

    def row_page(self, request: HttpRequest, approval: Approval) -> HttpResponseBase:
        asked = approval.shown_request
        return self.render(
            request,
            "access/approval.html",
            f"{visible(approval.actor_name)} asks to run {approval.auth_action}",
            approval,
            targets=[(label.partition(":")[0], name) for label, name in approval.targets.items()],
            parts={
                "Arguments": _spelled(asked.get("arguments", {})),
                "Resolves to": _spelled(asked.get("resolved", {})),
            },
            job=_job_of(request, approval),
            controls=self.controls(request, approval),
            token=ui.visible_rows(request, Token).filter(pk=approval.auth.actor.token_id or 0).first(),
            is_own=_is_pending(approval)
            and self.permits(request, "deny", approval)
            and not self.permits(request, "approve", approval),
        )

    @ui.button("Approve", permission="approve", when=_is_pending)
    def approve(self, request: HttpRequest, approval: Approval) -> str:
        approvals.decide(ui.principal_of(request), approval.pk, approve=True)
        return "Approved. " + (
            "It runs now." if approval.runs_when_approved else "The same call, repeated, now runs once."
        )

    @ui.button("Deny", permission="deny", when=_is_pending, danger=True)
    def deny(self, request: HttpRequest, approval: Approval) -> str:
        approvals.decide(ui.principal_of(request), approval.pk, approve=False)
        return "Denied."


def _job_of(request: HttpRequest, approval: Approval) -> Job | None:
    named = re.fullmatch(r"It was submitted as job (\d+)\.", approval.outcome)
    return ui.visible_rows(request, Job).filter(pk=named[1]).first() if named else None


def _spelled(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each value in full: text as it is, anything else as JSON. The numbers and flags come last."""
    parts = []
    for name, value in values.items():
        text = value if isinstance(value, str) and value else json.dumps(value, indent=2, ensure_ascii=False)
        is_block = isinstance(value, str | list | dict)
        parts.append(
            {"name": name, "text": text, "is_block": is_block, "lines": text.count("\n") + 1, "ascii": text.isascii()}
        )
    return sorted(parts, key=lambda part: (not part["is_block"], -len(part["text"])))
