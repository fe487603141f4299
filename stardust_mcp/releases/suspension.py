"""For a set that should run only while the platform does, such as the demo's."""

from django.db import transaction

from stardust_mcp.access.principal import for_operator
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.dispatch.dispatcher import Caller, dispatch
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.releases import installs
from stardust_mcp.releases.models import DeploySet, Install
from stardust_mcp.releases.node import runners


def suspend(deploy: DeploySet) -> None:
    """Stops every install here and now. No job guards it, so call it only once the worker has stopped."""
    for install in installs.loaded().filter(deploy=deploy):
        target = target_of(install.node)
        stop = runners.controls(install.launch, target).stop
        new_connector().run(target, stop, timeout=30).check(f"stop {install}")
        installs.record(install, installs.try_probe(install))
        installs.update(install, state=Install.State.UNKNOWN, detail="It was stopped with the platform.")


@transaction.atomic  # so that no thread is started for the action, which a fork would not survive
def resume(deploy: DeploySet) -> None:
    """Submits a start for each install that is meant to run."""
    for install in installs.loaded().filter(Install.ACTIVE, deploy=deploy, deploy__enable=True, should_run=True):
        params = {"app_id": deploy.app_id, "deploy_id": deploy.pk, "node_id": install.node_id}
        dispatch(Caller(for_operator(SYSTEM)), "app_start", params)
