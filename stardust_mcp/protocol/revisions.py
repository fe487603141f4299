"""The revisions of MCP that are served, and what differs between them. Dates compare as text."""

from enum import StrEnum


class Revision(StrEnum):
    V2024_10_07 = "2024-10-07"
    V2024_11_05 = "2024-11-05"
    V2025_03_26 = "2025-03-26"
    V2025_06_18 = "2025-06-18"
    V2025_11_25 = "2025-11-25"
    V2026_07_28 = "2026-07-28"

    @classmethod
    def named(cls, date: object) -> "Revision | None":
        return _BY_DATE.get(date) if isinstance(date, str) else None

    @property
    def has_handshake(self) -> bool:
        return self < Revision.V2026_07_28

    @property
    def has_batches(self) -> bool:
        return self is Revision.V2025_03_26

    @property
    def has_annotations(self) -> bool:
        return self >= Revision.V2025_03_26

    @property
    def has_structured_content(self) -> bool:
        return self >= Revision.V2025_06_18

    @property
    def has_errors_without_id(self) -> bool:
        return self >= Revision.V2025_11_25

    @property
    def reports_failures_as_results(self) -> bool:
        return self >= Revision.V2025_11_25


_BY_DATE = {revision.value: revision for revision in Revision}

SUPPORTED = sorted(_BY_DATE, reverse=True)
