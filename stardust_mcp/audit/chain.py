"""The keyed hash chain. A row is signed when written, and linked to the one before it by the worker."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from django.db import connection, transaction
from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from stardust_mcp.audit.backlog import LOSS
from stardust_mcp.audit.models import Anchor, Entry, Kind
from stardust_mcp.audit.record import sign, signature_of
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.audit.signatures import Verifier
from stardust_mcp.core.actor import SYSTEM, Actor
from stardust_mcp.core.key_history import history
from stardust_mcp.core.queries import delete_in_batches, lock_until_commit, pause_after_write
from stardust_mcp.core.secret_keys import Key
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

    def then(self, entry_id: int, signature: str, key: Key | None = None) -> "Link":
        return Link(self.sequence + 1, sign("link", self.seal, self.sequence + 1, entry_id, signature, key=key))

    def leads_to(self, entry: Entry, verifier: Verifier) -> bool:
        return bool(
            verifier.signer(entry.sequence, lambda key: self.then(entry.pk, entry.signature, key).seal == entry.seal)
        )


@dataclass(frozen=True)
class Verified:
    head: Link
    sealed: int
    unsealed: int


def ready_to_seal() -> QuerySet[Entry]:
    """The unlinked rows that are finished, or whose outcome is overdue and so stays unknown."""
    return Entry.objects.filter(Q(open_until=None) | Q(open_until__lt=timezone.now()), sequence=None)


def seal() -> None:
    finished, sealed = ready_to_seal().order_by("pk"), BATCH
    while sealed == BATCH and finished.exists():
        with pause_after_write(), transaction.atomic(), connection.cursor() as cursor:
            lock_until_commit(_CHAIN_LOCK)
            link, updates = last_link(), []
            for entry_id, signature in finished.select_for_update().values_list("pk", "signature")[:BATCH]:
                link = link.then(entry_id, signature)
                updates.append((link.sequence, link.seal, entry_id))
            cursor.executemany("UPDATE audit_entry SET sequence = %s, seal = %s WHERE id = %s", updates)
        sealed = len(updates)


def verify(kept_head: Link | None = None) -> Verified:
    """Raises Broken at the first row that was changed, removed or inserted."""
    start, verifier, rotations = _anchor(), Verifier(), _rotations()
    head = _walk(start, kept_head=kept_head)
    if rotations and head.sequence < max(link.sequence for link in rotations):
        raise Broken(f"The tail was cut: the chain ends at link {head.sequence}, before the secret key was replaced.")
    unsealed = 0
    for entry in Entry.objects.filter(Q(sequence=None) | Q(sequence__lt=1)).order_by("pk").iterator():
        _check_signature(entry, verifier)
        if entry.sequence is not None:
            raise Broken(f"Row {entry.pk} was changed: it has no place in the chain.")
        unsealed += 1
    accepted = history().accepted
    for entry in Entry.objects.filter(sequence__range=(1, start.sequence)).order_by("sequence").iterator():
        # Left by a pruning that is under way or was cut short. No link holds it, so a former key is not enough.
        if _check_signature(entry, verifier) not in accepted:
            raise Broken(
                f"Row {entry.pk} was inserted with a former secret key, or left by an unfinished `audit prune`."
            )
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
            entry_id = Entry.objects.get(sequence=end.sequence).pk
            Anchor.objects.update_or_create(
                pk=1,
                defaults={"sequence": end.sequence, "seal": end.seal, "signature": signature, "entry_id": entry_id},
            )
            record_change(actor, "audit_prune", {"before": before.isoformat(), "last_link": str(end)})
    return delete_in_batches(Entry.objects.filter(sequence__lte=end.sequence))


def finish_pruning() -> None:
    with suppress(Broken):  # left for `verify` to report
        delete_in_batches(Entry.objects.filter(sequence__range=(1, _anchor().sequence)))


def hand_over() -> Link:
    """Signs with the current key what no link holds, and returns the head. Call it in the transaction of a rotation.

    Linked rows stay as they are, so that a head which was kept elsewhere still fits.
    """
    lock_until_commit(_CHAIN_LOCK)
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:  # waits for the rows that are written but not yet committed
            cursor.execute("LOCK TABLE audit_entry IN SHARE ROW EXCLUSIVE MODE")
    verifier, unlinked = Verifier(), Entry.objects.filter(sequence=None)
    for pk in list(unlinked.values_list("pk", flat=True)):
        if verifier.signer_of(entry := unlinked.get(pk=pk)):
            unlinked.filter(pk=pk).update(signature=signature_of(entry))
    with suppress(Broken):
        start = _anchor()
        Anchor.objects.update(signature=sign("anchor", start.sequence, start.seal))
    return last_link()


def _walk(
    link: Link, *, last: int | None = None, before: datetime | None = None, kept_head: Link | None = None
) -> Link:
    chain = Entry.objects.order_by("sequence")
    if last is not None:
        chain = chain.filter(sequence__lte=last)
    previous, verifier, rotations = "the start", Verifier(), _rotations()
    while entries := list(chain.filter(sequence__gt=link.sequence)[:2000]):
        for entry in entries:
            if before and entry.time >= before:
                return link
            if entry.sequence != link.sequence + 1:
                raise Broken(f"A row was removed: link {link.sequence + 1}, between {previous} and row {entry.pk}.")
            _check_signature(entry, verifier)
            if not link.leads_to(entry, verifier):
                raise Broken(f"Row {entry.pk} was inserted or moved: its seal does not follow from {previous}.")
            link = Link(link.sequence + 1, entry.seal)
            _check_kept(link, kept_head)
            if any(each.sequence == link.sequence and each != link for each in rotations):
                raise Broken(f"The chain was rewritten at or before link {link.sequence}, with a former secret key.")
            previous = f"row {entry.pk}"
    return link


def _check_signature(entry: Entry, verifier: Verifier) -> Key:
    if key := verifier.signer_of(entry):
        return key
    raise Broken(f"Row {entry.pk} was changed or inserted: its signature does not match its content.")


def _rotations() -> Sequence[Link]:
    """The head at each."""
    return [Link.parse(each.last_link) for each in history().retired]


def _check_kept(link: Link, kept: Link | None) -> None:
    if kept and kept.sequence == link.sequence and kept != link:
        raise Broken(f"The chain was rewritten at or before link {link.sequence}: it differs from the kept head.")


def _anchor() -> Link:
    anchor = Anchor.objects.first()
    if anchor is None:
        return Link()
    if not Verifier().signer(
        None, lambda key: anchor.signature == sign("anchor", anchor.sequence, anchor.seal, key=key)
    ):
        raise Broken("The mark that pruning left was changed: rows may have been removed from the start.")
    return Link(anchor.sequence, anchor.seal)


def last_link() -> Link:
    last = Entry.objects.filter(sequence__gt=0).order_by("-sequence").values_list("sequence", "seal").first()
    return Link(last[0] or 0, last[1]) if last else _anchor()
