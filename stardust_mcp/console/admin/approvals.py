from typing import Any

from django.contrib import admin
from django.db.models import Case, Q, QuerySet, When
from django.http import HttpRequest, HttpResponseBase
from django.utils import timezone
from django.utils.text import Truncator

from stardust_mcp.access import approvals
from stardust_mcp.access.models import Approval, Token
from stardust_mcp.access.scope import Level
from stardust_mcp.admin_ui import ui
from stardust_mcp.console import approval_outcome, approval_request, held_calls
from stardust_mcp.core.text import visible
from stardust_mcp.jobs.models import Job

_CONFIRM_CANCEL = "Stop it, and revert its finished steps?"


def _is_pending(approval: Approval) -> bool:
    return approval.state == Approval.Status.PENDING


def _has_running_plan(approval: Approval) -> bool:
    plan = approval_outcome.plan_of(approval)
    return approval.status == Approval.Status.USED and plan is not None and plan.is_open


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
        if permission == "cancel":
            return self._may_cancel(request, row)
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
        return super().get_queryset(request).defer("request_json", "preview_json")

    def call(self, approval: Approval) -> str:
        return f"#{approval.pk} {approval.auth_action}"

    def state(self, approval: Approval) -> str:
        return ui.badge(approval.state)

    def affects(self, approval: Approval) -> str:
        return visible(Truncator(approval.target_names).chars(60))

    @admin.display(ordering="create_time")
    def asked(self, approval: Approval) -> str:
        return ui.ago(approval.create_time)

    def row_page(self, request: HttpRequest, approval: Approval, *, revealed: bool = False) -> HttpResponseBase:
        return self.render(
            request,
            "access/approval.html",
            visible(held_calls.headline(approval)),
            approval,
            asked=approval_request.describe(approval, revealed=revealed),
            token=ui.visible_rows(request, Token).filter(pk=approval.auth.actor.token_id or 0).first(),
            max_note=approvals.MAX_NOTE,
            **self._as_of_now(request, approval),
        )

    @ui.page(on_row=True)
    def progress(self, request: HttpRequest, approval: Approval) -> HttpResponseBase:
        return self.render(request, "access/approval_outcome.html", "", approval, **self._as_of_now(request, approval))

    @ui.page("Show them", permission="deny", on_row=True, when=_is_pending)
    def reveal(self, request: HttpRequest, approval: Approval) -> HttpResponseBase:
        """A caller must not be able to hide a value from the approver by calling it a secret."""
        return self.row_page(request, approval, revealed=_is_pending(approval))

    @ui.button("Approve", permission="approve", when=_is_pending)
    def approve(self, request: HttpRequest, approval: Approval) -> str:
        decided = approvals.decide(ui.principal_of(request), approval.pk, approve=True, note=_note(request))
        return f"Approved. {held_calls.effect_of_approving(decided)}"

    @ui.button("Deny", permission="deny", when=_is_pending, danger=True)
    def deny(self, request: HttpRequest, approval: Approval) -> str:
        approvals.decide(ui.principal_of(request), approval.pk, approve=False, note=_note(request))
        return "Denied."

    @ui.button("Revoke", permission="deny", when=lambda row: row.state == Approval.Status.APPROVED, danger=True)
    def revoke(self, request: HttpRequest, approval: Approval) -> str:
        approvals.revoke(ui.principal_of(request), approval.pk)
        return "The window is closed." if approval.window_minutes else "Revoked. It will not run."

    @ui.button("Cancel the plan", permission="cancel", when=_has_running_plan, confirm=_CONFIRM_CANCEL, danger=True)
    def cancel(self, request: HttpRequest, approval: Approval) -> str:
        plan = approval_outcome.plan_of(approval)
        result = ui.run_action(request, "plan_cancel", {"plan_id": plan and plan.pk, "timeout": 0})
        return f"{plan} is being cancelled." if result["cancelled"] else f"{plan} had ended."

    def _may_cancel(self, request: HttpRequest, approval: Approval | None) -> bool:
        jobs: Any = self.admin_site.get_model_admin(Job)
        plan = approval and approval_outcome.plan_of(approval)
        return bool((plan or not approval) and jobs.permits(request, "change", plan, Level.OPERATE))

    def _as_of_now(self, request: HttpRequest, approval: Approval) -> dict[str, Any]:
        offered = {control["view"].name: control for control in self.controls(request, approval)}
        return {
            "outcome": approval_outcome.describe(request, approval),
            "offered": offered,
            "controls": [offered[name] for name in ("revoke", "cancel") if name in offered],
        }


def _note(request: HttpRequest) -> str:
    return request.POST.get("note", "").replace("\r\n", "\n")  # a browser counts a line break as one character
