"""Whether a job will drop requests, and why. From the database alone."""

from collections.abc import Sequence
from itertools import groupby

from stardust_mcp.catalog import services
from stardust_mcp.releases import gateways
from stardust_mcp.releases.models import DeploySet, Install, Step

_RUNNING = (Install.State.HEALTHY, Install.State.UNHEALTHY, Install.State.CHANGING)


def reasons(steps: Sequence[Step]) -> list[str]:
    """Empty if no request should fail."""
    return [reason for deploy, own in _by_set(steps).items() if (reason := _reason(deploy, own))]


def describe(steps: Sequence[Step]) -> list[str]:
    """For a person: how the requests of each set are kept, or why they are not."""
    lines = []
    for deploy, own in _by_set(steps).items():
        if reason := _reason(deploy, own):
            lines.append(f"Downtime: {reason}")
        elif all(step.install and step.install.second_copy for step in own):
            lines.append(f"No downtime: the new copy of {deploy} starts beside the old, and takes over once healthy.")
        else:
            lines.append(f"No downtime: each node of {deploy} is drained first, while others serve.")
    return lines


def _by_set(steps: Sequence[Step]) -> dict[DeploySet, list[Step]]:
    """The steps that replace an app which runs."""
    found: dict[DeploySet, list[Step]] = {}
    for step in steps:
        if step.kind in (Step.Kind.DEPLOY, Step.Kind.RESTART) and step.install and step.install.state in _RUNNING:
            found.setdefault(step.install.deploy, []).append(step)
    return found


def _reason(deploy: DeploySet, steps: list[Step]) -> str:
    if not (deploy.drain_command or gateways.carrying(deploy.service)):
        why = f"no live proxy routes to its service {deploy.service}" if deploy.service else "it has no service"
        moves = any(step.install and step.install.second_copy for step in steps)
        effect = "It moves to its other port, and callers of the old one fail" if moves else "Requests fail as it stops"
        return f"{deploy} is not drained, since {why} and it has no drain_command. {effect}."
    serving = _serving(deploy)
    for _, batch in groupby(steps, lambda step: step.batch):
        targets = [step.install for step in batch if step.install]
        down = [target for target in targets if not target.second_copy]
        if down and serving <= {target.pk for target in down}:
            names = ", ".join(target.node.name for target in down)
            remedy = "a smaller batch_size" if len(down) > 1 else "a second healthy target"
            return f"Nothing else serves {deploy} while it restarts on {names}. That takes alternate_port, or {remedy}."
        serving |= {target.pk for target in targets if target.state != Install.State.HEALTHY}
    if not deploy.health_check.strip():
        return f"{deploy} has no health_check, so requests reach the new copy whether or not it is ready for them."
    return ""


def _serving(deploy: DeploySet) -> set[int | None]:
    """The ids of installs, and None for any provider that registered itself."""
    if not deploy.service:
        return set(deploy.installs.filter(Install.ACTIVE, state=Install.State.HEALTHY).values_list("pk", flat=True))
    providers = services.healthy_providers().filter(services.named(deploy.service))
    return set(providers.values_list("install", flat=True))
