"""A config as a value: its entries, what one scope makes of them, and how two configs differ."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Entry:
    scope: str
    key: str
    value: str
    secret: bool = False
    comment: str = ""

    @property
    def place(self) -> tuple[str, str]:
        return self.scope, self.key


@dataclass(frozen=True, slots=True)
class Change:
    scope: str
    key: str
    before: Entry | None
    after: Entry | None

    @property
    def verb(self) -> str:
        return "added" if self.before is None else "removed" if self.after is None else "changed"

    @property
    def unmarks(self) -> bool:
        return bool(self.before and self.after and self.before.secret and not self.after.secret)

    def __str__(self) -> str:
        return f"{self.verb} {self.key}" + (f" ({self.scope})" if self.scope else "")


class Config:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._entries = {entry.place: entry for entry in entries}

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(Entry(**fields) for fields in json.loads(text or "[]"))

    def as_json(self) -> str:
        return json.dumps([asdict(entry) for entry in self.entries])

    @property
    def entries(self) -> list[Entry]:
        return sorted(self._entries.values(), key=lambda entry: (entry.key, entry.scope))

    def get(self, scope: str, key: str) -> Entry | None:
        return self._entries.get((scope, key))

    @property
    def secret_keys(self) -> set[str]:
        return {entry.key for entry in self._entries.values() if entry.secret}

    def for_scope(self, scope: str) -> list[Entry]:
        """One entry for each key: the scope's own, or else the unscoped one."""
        wanted = ("", scope.strip().lower())
        return list({entry.key: entry for entry in self.entries if entry.scope in wanted}.values())

    def changes_to(self, other: "Config") -> list[Change]:
        places = sorted(self._entries.keys() | other._entries.keys(), key=lambda place: place[::-1])
        changes = (Change(*place, self.get(*place), other.get(*place)) for place in places)
        return [change for change in changes if change.before != change.after]

    def with_changes(self, changes: Iterable[Change]) -> "Config":
        merged = self._entries | {(change.scope, change.key): change.after for change in changes}
        return Config(filter(None, merged.values()))
