"""The keyed hash chain. A row is signed when written, and linked to the one before it by the worker."""

import json
from dataclasses import dataclass
from datetime import datetime

from django.db import connection, transaction
from django.db.models import Min, Q
from django.utils import timezone

from stardust_mcp.audit.backlog import LOSS
from stardust_mcp.audit.models import Anchor, Entry, Kind
from stardust_mcp.audit.record import sign, signature_of
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import SYSTEM, Actor
from stardust_mcp.core.queries import delete_in_batches, lock_until_commit, pause_after_write
from stardust_mcp.protocol.failures import Failed

BATCH = 100
_CHAIN_LOCK = 0x5D_41_55_44


class Broken(Failed):
    """The audit is not what was written."""


@dataclass(frozen=True)
class Link:
    sequence: int = 0
    seal: str = ""

    def __str__(self) -> str:
        return f"{self.sequence}:{self.seal}"

    @classmethod
    def parse(cls, text: str) -> "Link":
        sequence, colon, seal = text.strip().partition(":")
        if not (colon and sequence.isdecimal()):
            raise ValueError(f"{text!r} is not a head as `audit verify` prints it, NUMBER:HASH")
        return cls(int(sequence), seal.lower())

    def then(self, entry_id: int, signature: str) -> "Link":
        return Link(self.sequence + 1, sign("link", self.seal, self.sequence + 1, entry_id, signature))


@dataclass(frozen=True)
class Verified:
    head: Link
    sealed: int
    unsealed: int


def seal() -> None:
    """Links every finished row, and every row whose outcome is overdue and so stays unknown."""
    finished = Entry.objects.filter(Q(open_until=None) | Q(open_until__lt=timezone.now()), sequence=None).order_by("pk")
    sealed = BATCH
    while sealed == BATCH and finished.exists():
        with pause_after_write(), transaction.atomic(), connection.cursor() as cursor:
            lock_until_commit(_CHAIN_LOCK)
            link, updates = _head(), []
            for entry_id, signature in finished.select_for_update().values_list("pk", "signature")[:BATCH]:
                link = link.then(entry_id, signature)
                updates.append((link.sequence, link.seal, entry_id))
            cursor.executemany("UPDATE audit_entry SET sequence = %s, seal = %s WHERE id = %s", updates)
        sealed = len(updates)


def verify(kept_head: Link | None = None) -> Verified:
    """Raises Broken at the first row that was changed, removed or inserted."""
    start = _anchor()
    head = _walk(start, kept_head=kept_head)
    unsealed = 0
    for entry in Entry.objects.filter(Q(sequence=None) | Q(sequence__lt=1)).order_by("pk").iterator():
        _check_signature(entry)
        if entry.sequence is not None:
            raise Broken(f"Row {entry.pk} was changed: it has no place in the chain.")
        unsealed += 1
    for entry in Entry.objects.filter(sequence__range=(1, start.sequence)).order_by("sequence").iterator():
        _check_signature(entry)  # left by a pruning that is under way or was cut short
    if kept_head:
        if kept_head.sequence > head.sequence:
            raise Broken(f"The tail was cut: the chain ends at link {head.sequence}, the kept head is {kept_head}.")
        if kept_head.sequence < start.sequence:
            raise Broken(f"Link {kept_head.sequence} was pruned; check a head from link {start.sequence} onwards.")
        _check_kept(start, kept_head)
    return Verified(head, head.sequence - start.sequence, unsealed)


def lost_records() -> int:
    """How many the chain itself says could not be kept."""
    losses = Entry.objects.filter(kind=Kind.CHANGE, actor_kind=SYSTEM.kind, action=LOSS)
    return sum(json.loads(counted)["records"] for counted in losses.values_list("arguments", flat=True))


def prune(actor: Actor, before: datetime) -> int:
    """Removes the oldest links up to the first that is not older than `before`. Refuses to bury a broken part."""
    seal()
    first_kept = Entry.objects.filter(time__gte=before).aggregate(first=Min("sequence"))["first"]
    start = _anchor()
    end = _walk(start, last=first_kept - 1 if first_kept else None, before=before)
    if end != start:
        with transaction.atomic():
            lock_until_commit(_CHAIN_LOCK)
            if _anchor() != start:
                raise Failed("Another pruning ran at the same time. Try again.")
            signature = sign("anchor", end.sequence, end.seal)
            Anchor.objects.update_or_create(
                pk=1, defaults={"sequence": end.sequence, "seal": end.seal, "signature": signature}
            )
            record_change(actor, "audit_prune", {"before": before.isoformat(), "last_link": str(end)})
    return delete_in_batches(Entry.objects.filter(sequence__lte=end.sequence))


def _walk(
    link: Link, *, last: int | None = None, before: datetime | None = None, kept_head: Link | None = None
) -> Link:
    chain = Entry.objects.order_by("sequence")
    if last is not None:
        chain = chain.filter(sequence__lte=last)
    previous = "the start"
    while entries := list(chain.filter(sequence__gt=link.sequence)[:2000]):
        for entry in entries:
            if before and entry.time >= before:
                return link
            if entry.sequence != link.sequence + 1:
                raise Broken(f"A row was removed: link {link.sequence + 1}, between {previous} and row {entry.pk}.")
            _check_signature(entry)
            link = link.then(entry.pk, entry.signature)
            if link.seal != entry.seal:
                raise Broken(f"Row {entry.pk} was inserted or moved: its seal does not follow from {previous}.")
            _check_kept(link, kept_head)
            previous = f"row {entry.pk}"
    return link


def _check_signature(entry: Entry) -> None:
    if signature_of(entry) != entry.signature:
        raise Broken(f"Row {entry.pk} was changed or inserted: its signature does not match its content.")


def _check_kept(link: Link, kept: Link | None) -> None:
    if kept and kept.sequence == link.sequence and kept != link:
        raise Broken(f"The chain was rewritten at or before link {link.sequence}: it differs from the kept head.")


def _anchor() -> Link:
    anchor = Anchor.objects.first()
    if anchor is None:
        return Link()
    if anchor.signature != sign("anchor", anchor.sequence, anchor.seal):
        raise Broken("The mark that pruning left was changed: rows may have been removed from the start.")
    return Link(anchor.sequence, anchor.seal)


def _head() -> Link:
    last = Entry.objects.filter(sequence__gt=0).order_by("-sequence").values_list("sequence", "seal").first()
    return Link(last[0] or 0, last[1]) if last else _anchor()
