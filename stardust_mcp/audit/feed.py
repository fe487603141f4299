"""Finished entries, once each, for a reader that resumes where it stopped.

Ids are no such order: a call gets its id when it begins, and PostgreSQL commits ids out of order. Links of the chain
are: one transaction at a time gives them to finished rows, and leaves no number out.
"""

import threading
from collections.abc import Callable, Iterator

from django.db import Error as DatabaseError
from django.db import close_old_connections
from django.db.models import QuerySet

from stardust_mcp.audit import chain
from stardust_mcp.audit.models import Anchor, Entry
from stardust_mcp.audit.signatures import Verifier
from stardust_mcp.core.outages import best_effort, is_outage
from stardust_mcp.protocol.failures import Failed

BATCH = 500
POLL_SECONDS = 1


class Feed:
    def __init__(self, selected: QuerySet[Entry], after_id: int, warn: Callable[[str], None]) -> None:
        """With `after_id` 0, it begins at the oldest entry that is kept."""
        self._selected, self._warn = selected, warn
        self._position = _link_of(after_id)
        self.missed = 0  # entries that were removed before they were read

    def catch_up(self) -> Iterator[Entry]:
        """What has finished by now. After an error of the database, another call goes on at the same place."""
        _seal_finished()
        head = chain.last_link()
        self._refuse_another_chain(head)
        while self._position.sequence < head.sequence:
            yield from self._next_batch(head)

    def follow(self, stop: threading.Event) -> Iterator[Entry]:
        in_outage = False
        while not stop.is_set():
            try:
                for entry in self.catch_up():
                    yield entry
                    if stop.is_set():
                        return
            except DatabaseError as error:
                if not is_outage(error):
                    raise
                if not in_outage:
                    self._warn(f"Waiting for the database: {' '.join(str(error).split())}")
                in_outage = True
            else:
                if in_outage:
                    self._warn("The database is back.")
                in_outage = False
            close_old_connections()
            stop.wait(POLL_SECONDS)

    def _next_batch(self, head: chain.Link) -> list[Entry]:
        start = self._position.sequence
        ahead = Entry.objects.filter(sequence__range=(start + 1, head.sequence)).order_by("sequence")
        links = list(ahead.values_list("sequence", "seal")[:BATCH])
        end = chain.Link(links[-1][0] or 0, links[-1][1]) if links else head
        span = (start + 1, end.sequence)
        entries = list(self._selected.filter(sequence__range=span).order_by("sequence"))
        # Counted afterwards, so that a pruning between the queries is noticed too.
        if missing := end.sequence - start - Entry.objects.filter(sequence__range=span).count():
            self.missed += missing
            self._warn(f"{missing} rows among links {span[0]} to {span[1]} were pruned or removed before their export.")
        self._position = end
        return entries

    def _refuse_another_chain(self, head: chain.Link) -> None:
        """It would give out the same numbers again, and their entries would be passed over."""
        same_place = Entry.objects.filter(sequence=self._position.sequence)
        if head.sequence < self._position.sequence or same_place.exclude(seal=self._position.seal).exists():
            raise Failed(
                f"The audit no longer has link {self._position.sequence} as it was read: the database went back to an "
                "earlier state. Go on with `--after 0 --since TIME`, from before that state."
            )


def _link_of(entry_id: int) -> chain.Link:
    if entry_id:
        _seal_finished()
    if entry := Entry.objects.filter(pk=entry_id).first():
        if entry.sequence is None:
            raise Failed(
                f"Row {entry_id} is unfinished or not yet sealed, so nothing comes after it. "
                "Name the last row that --after or --follow printed."
            )
        return chain.Link(entry.sequence, entry.seal)
    anchor = Anchor.objects.first()
    if anchor and entry_id in (0, anchor.entry_id):
        return chain.Link(anchor.sequence, anchor.seal)
    if not entry_id:
        return chain.Link()
    if anchor:
        raise Failed(
            f"The audit has no row {entry_id}. If it was pruned, rows after it were too: links up to {anchor.sequence} "
            "are gone. `--after 0` goes on with the oldest row that is left."
        )
    raise Failed(f"The audit has no row {entry_id}, and none was pruned. `--after 0` begins with the first.")


def _seal_finished() -> None:
    """So that no worker is needed. A shipper that may not write, or has a wrong secret key, leaves it to one."""
    with best_effort():
        newest = Entry.objects.filter(sequence=None).order_by("pk").last()
        if newest and Verifier().signer_of(newest):
            chain.seal()
