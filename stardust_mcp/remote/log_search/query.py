"""What a search asks of every log."""

from dataclasses import dataclass

from stardust_mcp.remote.log_search.grep import Grep


@dataclass(frozen=True, kw_only=True)
class Query:
    grep: Grep
    since: int | None = None  # seconds since 1970
    until: int | None = None
    context: int = 0  # lines on each side of an example

    @property
    def has_period(self) -> bool:
        return self.since is not None or self.until is not None

    def covers(self, moment: int) -> bool:
        return (self.since is None or moment >= self.since) and (self.until is None or moment <= self.until)
