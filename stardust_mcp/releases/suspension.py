"""For a set that should run only while the platform does, such as the demo's."""

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.releases import installs, jobs, previews
from stardust_mcp.releases.models import DeploySet, Install, Job
from stardust_mcp.releases.node import runners


def suspend(deploy: DeploySet) -> None:
    """Stops every install here and now. No job guards it, so call it only once the worker has stopped."""
    for install in installs.loaded().filter(deploy=deploy):
        target = target_of(install.node)
        new_connector().run(target, runners.controls(install, target).stop, timeout=30).check(f"stop {install}")
        installs.record(install, installs.try_probe(install))
        installs.update(install, state=Install.State.UNKNOWN, detail="It was stopped with the platform.")


def resume(deploy: DeploySet) -> list[Job]:
    """Submits a start for each install that is meant to run."""
    wanted = installs.loaded().filter(Install.ACTIVE, deploy=deploy, deploy__enable=True, should_run=True)
    return [jobs.submit_as(SYSTEM, previews.control(Job.Kind.START, deploy.app, each.node, deploy)) for each in wanted]
