"""Checking signatures, which a former secret key may have made."""

from collections.abc import Callable

from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.record import signature_of
from stardust_mcp.core import secret_keys
from stardust_mcp.core.key_history import history
from stardust_mcp.core.secret_keys import Key


class Verifier:
    """A retired key counts only up to the link at which it was retired, so whoever has it can add no row."""

    def __init__(self) -> None:
        self._load()

    def signer_of(self, entry: Entry) -> Key | None:
        return self.signer(entry.sequence, lambda key: signature_of(entry, key) == entry.signature)

    def signer(self, sequence: int | None, fits: Callable[[Key], bool]) -> Key | None:
        """`sequence` is the place in the chain of what was signed, if it has one."""
        if key := next(filter(fits, self._keys_at(sequence)), None):
            return key
        secret_keys.reload()  # a rotation may have begun meanwhile
        self._load()
        return next(filter(fits, self._keys_at(sequence)), None)

    def _load(self) -> None:
        keys = history()
        self._accepted = keys.accepted
        self._retired = [(int(each.last_link.partition(":")[0]), each.key) for each in keys.retired]

    def _keys_at(self, sequence: int | None) -> list[Key]:
        return [key for last, key in self._retired if sequence and 0 < sequence <= last] + self._accepted
