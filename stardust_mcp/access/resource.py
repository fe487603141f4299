"""The base of every row that grants cover."""

from collections.abc import Mapping
from typing import ClassVar, Self

from django.db import models

from stardust_mcp.access.scope import GrantType, Level, Scope


class Resource(models.Model):
    resource_type: ClassVar[str]  # its name in messages and in the audit
    # From the row to the id of each type of grant that covers it, the most specific first.
    grant_paths: ClassVar[Mapping[GrantType, str]]

    class Meta:
        abstract = True

    @classmethod
    def covered_by(cls, scope: Scope, level: Level) -> models.Q:
        """The rows on which the scope holds `level`. Lists, look-ups and checks all come from this."""
        return scope.covering(cls.grant_paths, level)

    @classmethod
    def restrict(cls, scope: Scope, level: Level = Level.READ) -> models.QuerySet[Self]:
        return cls._default_manager.filter(cls.covered_by(scope, level))

    @property
    def label(self) -> str:
        return f"{self.resource_type}:{self.pk}"

    @property
    def approval_level(self) -> int | None:
        """The level from which a person must approve whatever reaches this row."""
        return None

    def check_gate(self, level: Level) -> None:
        """Raises Forbidden if the row's own settings refuse work at `level`, whoever asks."""
