"""The base of every row that grants and roles cover."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from django.db import models

from stardust_mcp.access.scope import GrantType, Level, Scope
from stardust_mcp.audit.labels import label_of
from stardust_mcp.core.id_sets import PLATFORM


class Resource(models.Model):
    resource_type: ClassVar[str]  # its name in messages and in the audit
    # From the row to the id of each type of grant that covers it, the most specific first.
    grant_paths: ClassVar[Mapping[GrantType, str]]

    class Meta:
        abstract = True

    @classmethod
    def covered_by(cls, scope: Scope, level: int) -> models.Q:
        """The rows on which the scope's own grants hold `level`. Override this, and call `restrict`.

        Its SQL is kept for each scope, so it must follow from the arguments alone.
        """
        return scope.covering(cls.grant_paths, level)

    @classmethod
    def restrict(cls, scope: Scope, level: int = Level.READ) -> models.QuerySet[Self]:
        """Every list, look-up and check comes from this, for agents and for the admin."""
        rows = cls._default_manager.filter(cls.covered_by(scope, level))
        if scope.limit is None:
            return rows
        # An owner without any role is no longer on the platform, and does not see even what all teams share.
        return rows.filter(cls.covered_by(scope.limit, level) if scope.limit.grants else models.Q(pk__in=[]))

    @property
    def label(self) -> str:
        return label_of(self)

    @property
    def project_ids(self) -> set[int]:
        """The projects that the row belongs to, which decide who approves, hears of and audits work on it."""
        return {self._follow(self.grant_paths.get(GrantType.PROJECT, "")) or PLATFORM}

    @property
    def owning_app_id(self) -> int | None:
        """The app that the row is, or is a part of."""
        by_project = self.grant_paths.get(GrantType.PROJECT, "")
        through_app = by_project.replace("app__project_id", "app_id") if "app__project_id" in by_project else ""
        return self._follow(self.grant_paths.get(GrantType.APP, through_app))

    @property
    def startup_seconds(self) -> float:
        """How much longer a call may take because the row may have to be started first."""
        return 0

    @property
    def approval_level(self) -> int | None:
        """The level from which a person must approve whatever reaches this row."""
        return None

    @property
    def always_needs_approval(self) -> bool:
        """Whether a person must approve each call that reaches this row, at any level and in any access window."""
        return False

    def check_gate(self, level: Level) -> None:
        """Raises Forbidden if the row's own settings refuse work at `level`, whoever asks."""

    def _follow(self, path: str) -> int | None:
        found: Any = self
        for name in path.split("__"):
            found = getattr(found, name, None)
        return found or None
