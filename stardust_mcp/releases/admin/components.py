"""What several of these pages show or do."""

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils.safestring import SafeString

from stardust_mcp.admin_ui import ui
from stardust_mcp.core.actor import Actor
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.releases import jobs
from stardust_mcp.releases.models import Install, Job

RECENT = 6


def submit(request: HttpRequest, preview: JobPreview) -> HttpResponseBase:
    job = jobs.submit_as(Actor.of_request(request), preview)
    return redirect(f"admin:releases_{'run' if job.pipeline_id else 'job'}_change", job.pk)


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
