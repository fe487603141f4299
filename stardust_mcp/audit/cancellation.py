"""Cancelling a call that another process runs. The request is a row of the audit, which that process looks for."""

from contextlib import suppress

from django.db import Error as DatabaseError
from django.utils import timezone

from stardust_mcp.audit import writer
from stardust_mcp.audit.models import Entry, Kind, Outcome
from stardust_mcp.audit.record import Record
from stardust_mcp.core.actor import Actor
from stardust_mcp.protocol.failures import Failed


def is_open(call: Entry) -> bool:
    return call.open_until is not None and call.open_until > timezone.now()


def request(actor: Actor, call: Entry) -> None:
    if not is_open(call):
        raise Failed("That call has ended already.")
    writer.store(
        Record(
            ref=_ref_for(call.ref),
            kind=Kind.CHANGE.value,
            actor_kind=actor.kind.value,
            actor_name=actor.name,
            action="call_cancel",
            arguments=f'{{"entry_id": {call.pk}}}',
            resources=call.resources,
            names=call.names,
            projects=call.projects,
            outcome=Outcome.OK.value,
        )
    )


def is_requested(call_ref: str) -> bool:
    with suppress(DatabaseError):  # an outage must not end the call
        return Entry.objects.filter(ref=_ref_for(call_ref)).exists()
    return False


def _ref_for(call_ref: str) -> str:
    return f"{call_ref}-cancel"
