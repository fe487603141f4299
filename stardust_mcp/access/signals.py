"""Records each change to a token, a grant or a switch, by whichever way it is made, and revokes what hung on it."""

from typing import Any

from django.db.models.signals import post_delete, post_save, pre_save
from django.dispatch import Signal, receiver

from stardust_mcp.access.approvals import revoke_open
from stardust_mcp.access.models import Grant, Switches, Token
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.actor import current_actor

Watched = Token | Grant | Switches
_UNRECORDED = {"id", "digest", "create_time", "token_id"}

token_reset = Signal()  # sent with `token`, in the transaction that gives it a new secret


def _values(row: Watched) -> dict[str, Any]:
    fields = (field for field in row._meta.concrete_fields if field.attname not in _UNRECORDED)
    values = {field.name: (field, getattr(row, field.attname)) for field in fields}
    return {
        name: str(dict(field.flatchoices).get(value, value)).partition(":")[0] if field.choices and value else value
        for name, (field, value) in values.items()
    }


def _record(row: Watched, verb: str, changes: dict[str, Any]) -> None:
    recorder = AuditRecorder(current_actor(), Kind.CHANGE)
    recorder.arguments, recorder.changes = changes, True
    recorder.note_action(f"{row._meta.model_name}_{verb}")
    recorder.note_rows([row.token if isinstance(row, Grant) else row])
    if isinstance(row, Token):
        recorder.arguments = {"token_name": row.name} | changes
    elif isinstance(row, Grant):
        recorder.arguments = {"token_name": row.token.name, "grant": str(row)} | changes
        recorder.note_labels([f"{row.resource_type}:{row.resource_id}"], row.project_ids)
    recorder.record_in_transaction()


@receiver(pre_save, sender=Token)
@receiver(pre_save, sender=Grant)
@receiver(pre_save, sender=Switches)
def remember_stored_values(instance: Watched, **_: Any) -> None:
    stored = type(instance).objects.filter(pk=instance.pk).first() if instance.pk else None
    vars(instance)["_stored_values"] = stored and _values(stored)


@receiver(post_save, sender=Token)
@receiver(post_save, sender=Grant)
@receiver(post_save, sender=Switches)
def record_save(instance: Watched, raw: bool, **_: Any) -> None:
    before, after = vars(instance).pop("_stored_values"), _values(instance)
    if raw:
        return
    if before is None:
        _record(instance, "change" if isinstance(instance, Switches) else "create", after)
        return
    changes = {name: {"from": before[name], "to": value} for name, value in after.items() if value != before[name]}
    if not changes:
        return
    _record(instance, "reset" if "prefix" in changes else "change", changes)
    if isinstance(instance, Grant):
        revoke_open(instance.token_id)
    elif isinstance(instance, Token) and changes.keys() & {"prefix", "enable", "expire_time", "owner"}:
        revoke_open(instance.pk)
        if "prefix" in changes:
            token_reset.send(Token, token=instance)


@receiver(post_delete, sender=Token)
@receiver(post_delete, sender=Grant)
def record_delete(instance: Token | Grant, **_: Any) -> None:
    _record(instance, "delete", {})
    revoke_open(instance.pk if isinstance(instance, Token) else instance.token_id)
