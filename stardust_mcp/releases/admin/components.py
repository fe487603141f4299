"""What several of these pages show or do."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils.safestring import SafeString

from stardust_mcp.admin_ui import ui
from stardust_mcp.releases.models import Install, Job

RECENT = 6


def submit(request: HttpRequest, action: str, **params: Any) -> HttpResponseBase:
    """Runs an action that makes a job, and leads to the job's page."""
    result = ui.run_action(request, action, params)
    return redirect(f"admin:releases_{'run' if 'run_id' in result else 'job'}_change", result["job_id"])


def state_badge(install: Install) -> SafeString:
    down = install.should_run and install.state == Install.State.STOPPED
    tone = "danger" if down else "info" if install.state == Install.State.CHANGING else ""
    return ui.badge(install.get_state_display(), tone)


def recent_jobs(rows: QuerySet[Job]) -> SafeString:
    latest = rows.select_related("version").order_by("-pk")[:RECENT]
    cells = [
        (ui.link(job), ui.badge(job.status), job.version, job.actor_name, ui.ago(job.create_time)) for job in latest
    ]
    return ui.table(["Job", "Status", "Version", "Who", "Submitted"], cells, "Nothing has run yet.")
