"""A supervisor hides a crash from the health check, so a job asks for its count."""

from stardust_mcp.jobs.context import StepContext
from stardust_mcp.releases import installs
from stardust_mcp.releases.models import Install, Job, Restart, Step
from stardust_mcp.releases.node.health import Unhealthy
from stardust_mcp.releases.node.probe import InstallStatus


def require_no_crash(install: Install, status: InstallStatus, earlier: InstallStatus | None) -> None:
    """While a job waits for health."""
    again = earlier is not None and status.crashes > earlier.crashes
    if again or status.restarting or status.crashes >= Install.CRASH_LOOP:
        cause = "It crashes, or goes into the background: a start command must stay in the foreground."
        raise Unhealthy(f"It keeps ending on {install.node} after its start. {cause}")


def require_steady_canary(context: StepContext, install: Install) -> None:
    """After each later node: the canary may have passed, and crashed since."""
    if install.deploy.restart != Restart.ALWAYS or context.job.kind == Job.Kind.ROLLBACK:
        return
    done = context.job.steps.filter(kind=Step.Kind.DEPLOY, status=Step.Status.SUCCESS).order_by("batch")
    if canary := installs.loaded().filter(pk=done.values_list("install", flat=True).first() or 0).first():
        status = installs.try_probe(canary, context.cancelled)
        if isinstance(status, InstallStatus) and status.crashes:
            raise Unhealthy(f"The new version has crashed on the canary {canary.node} since it was installed there.")
