from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from stardust_mcp.access.scope import Level
from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.admin_ui.theme import apply_theme
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.text import visible
from stardust_mcp.jobs.models import Job
from stardust_mcp.runbooks import previews, revisions, targets
from stardust_mcp.runbooks.forms import RunbookForm, RunForm
from stardust_mcp.runbooks.models import SCRIPTS, Runbook

_RECENT_RUNS = 10
_RECENT_EDITS = 50


@admin.register(Runbook)
class RunbookAdmin(ui.ModelAdmin):
    icon, position = "menu_book", 25
    member_levels = ui.MANAGED_BY_ADMINS
    form = RunbookForm
    change_form_template = "runbooks/runbook.html"
    list_display = ("name", "project", "summary", "runs_on", "needs", "approval", "enable")
    list_filter = ("project", "level", "enable")
    search_fields = ("name", "description")
    ordering = ("name",)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        writes = self.permits(request, "change" if obj else "add", obj)
        head = ("name", "project"), "description", ("level", "approval"), ("timeout", "batch_size"), "enable"
        if not writes:
            return ((None, {"fields": head}),)  # the template shows the rest, as code
        return (
            (None, {"fields": head}),
            ("Runs on one of", {"fields": (("tag", "app"), "nodes")}),
            ("Scripts", {"fields": ("params", *SCRIPTS)}),
        )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Runbook]:
        return super().get_queryset(request).select_related("project", "app").prefetch_related("nodes")

    def permits(self, request: HttpRequest, permission: str, row: Any = None, level: int | None = None) -> bool:
        if permission != "run":
            return super().permits(request, permission, row, level)
        scope = ui.principal_of(request).scope
        return Runbook.restrict(scope, row.level).filter(pk=row.pk).exists() if row else scope.highest >= Level.READ

    def save_related(self, request: HttpRequest, form: Any, formsets: Any, change: bool) -> None:
        super().save_related(request, form, formsets, change)
        revisions.record(Actor.of_request(request), Runbook.objects.get(pk=form.instance.pk))

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if row := kwargs.get("obj"):
            stored = Runbook.objects.get(pk=row.pk)  # a refused form has changed `row`
            context |= {"stored": stored, "runs": _runs(request, stored), "where": _where(stored)}
            context |= {} if self.permits(request, "change", stored) else {"code": _code(stored)}
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description="description")
    def summary(self, runbook: Runbook) -> str:
        return visible(runbook.description.partition(". ")[0][:100])

    def runs_on(self, runbook: Runbook) -> str:
        return ui.code(revisions.run_on_in_words(runbook), 40)

    @admin.display(description="level", ordering="level")
    def needs(self, runbook: Runbook) -> str:
        return ui.badge(runbook.get_level_display())

    @ui.page("Run", permission="run", on_row=True, when=lambda runbook: runbook.enable)
    def run(self, request: HttpRequest, runbook: Runbook) -> Outcome:
        form = RunForm(runbook, request.POST if request.method == "POST" else None)
        title, template = f"Run {runbook}", "runbooks/run.html"
        context: dict[str, Any] = {"submit": "Run", "intro": runbook.description, "code": _code(runbook)}

        def done() -> Outcome:
            arguments = form.arguments() | {"timeout": 0}
            if not arguments["dry_run"]:
                job_id = ui.run_action(request, runbook.action_name, arguments)["job_id"]
                return redirect("admin:releases_job_change", job_id)
            result = ui.run_action(request, runbook.action_name, arguments)
            return self.render(request, template, title, runbook, form=apply_theme(form), dry_run=result, **context)

        return self.form_page(request, form, done, title, runbook, template=template, **context)

    @ui.page("Edits", on_row=True)
    def edits(self, request: HttpRequest, runbook: Runbook) -> HttpResponseBase:
        latest = list(runbook.revisions.order_by("-number")[: _RECENT_EDITS + 1])
        pairs = zip(latest[:_RECENT_EDITS], [*latest[1:], None], strict=False)
        edits = [(revision, revisions.diff(before, revision)) for revision, before in pairs]
        return self.render(request, "runbooks/edits.html", f"Edits of {runbook}", runbook, edits=edits)


def _code(runbook: Runbook) -> dict[str, str]:
    parts = {"parameters": revisions.params_as_yaml(runbook.params)} | {
        name: getattr(runbook, name) for name in SCRIPTS
    }
    return {name: text for name, text in parts.items() if text}


def _where(runbook: Runbook) -> str:
    count = targets.candidates(runbook).filter(enable=True).count()
    return f"{revisions.run_on_in_words(runbook)}: at present {count} enabled node{'s' * (count != 1)}"


def _runs(request: HttpRequest, runbook: Runbook) -> str:
    latest = (ui.visible_rows(request, Job) & previews.jobs_of(runbook.pk)).order_by("-pk")[:_RECENT_RUNS]
    cells = [(ui.link(job), ui.badge(job.status), job.actor_name, ui.ago(job.create_time)) for job in latest]
    return ui.table(["Job", "Status", "Who", "Submitted"], cells, "It has not run yet.")
