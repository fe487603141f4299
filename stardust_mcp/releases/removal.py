"""When a target may be removed: with its row goes all that the platform knows about stopping its app."""

from collections.abc import Iterable

from stardust_mcp.releases.models import Install


def refusals(targets: Iterable[Install]) -> list[str]:
    return [reason for target in targets if (reason := _refusal(target))]


def left_running(targets: Iterable[Install]) -> list[str]:
    """What to tell whoever removes these all the same."""
    return [f"{target} was not stopped, and may still run there." for target in targets if target.may_run]


def _refusal(target: Install) -> str:
    if job := target.running_job:
        return f"{job} is at work on {target}. Wait for it, or cancel it."
    if target.enable and target.may_run:
        return f"{target} has not been stopped. Stop it first or, to leave it running, disable that target."
    return ""
