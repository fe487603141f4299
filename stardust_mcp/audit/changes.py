"""Recording what people do, in the admin and on the command line."""

from collections.abc import Iterable

from stardust_mcp.audit.models import Kind, Outcome
from stardust_mcp.audit.record import Record
from stardust_mcp.audit.writer import store
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.secret_values import current_masker


def record_change(actor: Actor, action: str, details: object, resources: Iterable[str] = ()) -> None:
    """Written in the caller's transaction, so that the change and its record stand or fall together."""
    record = Record(
        kind=Kind.CHANGE.value,
        actor_kind=actor.kind.value,
        actor_name=actor.name,
        action=action,
        resources=join_resources(resources),
        outcome=Outcome.OK.value,
    )
    record.set_arguments(details, current_masker(), whole=True)
    store(record)


def join_resources(labels: Iterable[str]) -> str:
    joined = " ".join(dict.fromkeys(labels))
    return joined and f" {joined} "
