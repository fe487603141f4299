import json
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponseBase

from stardust_mcp.access.models import Approval
from stardust_mcp.admin_ui import ui
from stardust_mcp.core.text import visible
from stardust_mcp.dispatch.work import submitted_by_step
from stardust_mcp.jobs.handlers import handler_for
from stardust_mcp.releases.admin import verification
from stardust_mcp.releases.models import History, Job, Run

_CONFIRM_CANCEL = "Stop it, and undo what it has changed?"


def _wording(job: Job, result: dict[str, Any]) -> str:
    return f"{job} is being cancelled." if result["cancelled"] else f"{job} had ended."


def _status_of(job: Job) -> str:
    """A plan has statuses of its own, such as held and stale."""
    return str(handler_for(job).describe()["plan_status"]) if job.kind == Job.Kind.PLAN else job.status


def _steps_of(job: Job) -> list[dict[str, Any]]:
    steps = job.steps.select_related("node", "version")
    if job.kind != Job.Kind.PLAN:
        return [{"step": step} for step in steps]
    return [
        {
            "step": step,
            "summary": step.spec.get("preview", {}).get("summary"),
            "work": step.started_time and submitted_by_step(step.pk),
            "result": step.result and json.dumps(step.result["data"], indent=2, ensure_ascii=False),
        }
        for step in steps
    ]


@admin.register(Job)
class JobAdmin(ui.ReadOnlyAdmin):
    icon, position = "manufacturing", 50
    member_levels = ui.READ_BY_MEMBERS
    change_form_template = "releases/job.html"
    list_display: Any = ("heading", "outcome", "app", "deploy", "version", "actor_name", "submitted")
    list_filter = ["status", "kind", "deploy"]
    list_select_related = ("app", "deploy", "version", "pipeline")
    search_fields = ("title", "app__name", "deploy__name", "actor_name")
    ordering = ("-pk",)
    fieldsets = ((None, {"fields": ()}),)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Deleting its set or its pipeline would leave a node half changed."""
        return super().has_delete_permission(request, obj) and obj.status != Job.Status.RUNNING

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        return super().render_change_form(request, context | self._progress(kwargs["obj"]), *args, **kwargs)

    @admin.display(description="job", ordering="pk")
    def heading(self, job: Job) -> str:
        if job.kind == Job.Kind.PLAN:
            return f"{job}: “{visible(job.title)}”"  # in its sender's words
        return f"{job}: {visible(job.title)}" if job.title else str(job)

    @admin.display(description="status", ordering="status")
    def outcome(self, job: Job) -> str:
        return ui.badge(_status_of(job))

    @admin.display(ordering="create_time")
    def submitted(self, job: Job) -> str:
        return ui.ago(job.create_time)

    @ui.button("Cancel", action="job_cancel", when=lambda job: job.is_open, confirm=_CONFIRM_CANCEL, danger=True)
    def cancel(self, request: HttpRequest, job: Job) -> str:
        return _wording(job, ui.run_action(request, "job_cancel", {"job_id": job.pk, "timeout": 0}))

    @ui.page(on_row=True)
    def progress(self, request: HttpRequest, job: Job) -> HttpResponseBase:
        response = self.render(request, "releases/progress.html", "", job, **self._progress(job))
        if not job.is_open:
            response["HX-Refresh"] = "true"  # the buttons change too
        return response

    def _progress(self, job: Job) -> dict[str, Any]:
        return {
            "progress_url": self.url("progress", job.pk),
            "status": _status_of(job),
            "approval": Approval.objects.filter(pk=job.auth_approval or 0)
            .defer("request_json", "preview_json")
            .first(),
            "steps": _steps_of(job),
            "verification": verification.shown(job),
        }


@admin.register(Run)
class RunAdmin(JobAdmin):
    icon, position = "play_circle", 40
    list_display = ("heading", "outcome", "pipeline", "branch", "version", "actor_name", "submitted")
    list_filter = ["status", "pipeline"]

    @ui.button("Cancel", action="pipeline_cancel", when=lambda job: job.is_open, confirm=_CONFIRM_CANCEL, danger=True)
    def cancel(self, request: HttpRequest, job: Job) -> str:
        params = {"run_id": job.pk, "timeout": 0}
        return _wording(job, ui.run_action(request, "pipeline_cancel", params, button="job_cancel"))


@admin.register(History)
class HistoryAdmin(ui.ReadOnlyAdmin):
    icon, position = "history", 60
    member_levels = ui.READ_BY_MEMBERS
    list_display = ("create_time", "deploy", "action", "node", "version", "outcome", "actor_name")
    list_filter = ("deploy", "action", "success")
    list_select_related = ("deploy", "node")
    search_fields = ("deploy__name", "node__name", "version", "actor_name")
    ordering = ("-pk",)
    fields = (*list_display, "job", "remark")

    @admin.display(ordering="success")
    def outcome(self, entry: History) -> str:
        return ui.badge("ok" if entry.success else "failed")
