"""What a token's grants add up to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from django.db import models
from django.db.models import Q

ALL = 0  # the id in a grant that covers every row of its type


class Level(models.IntegerChoices):
    """Each level includes those before it."""

    READ = 1, "read"
    OPERATE = 2, "operate"
    SHELL = 3, "shell"


APPROVAL_LEVELS = Level.choices[1:]


class GrantType(models.TextChoices):
    PROJECT = "project", "project"
    NODE = "node", "node"
    APP = "app", "app"


@dataclass(frozen=True, slots=True)
class Scope:
    grants: frozenset[tuple[str, int, int]]  # type, id, level
    token_id: int | None = None

    @property
    def highest(self) -> int:
        return max((level for _, _, level in self.grants), default=0)

    def covers_all(self, types: Iterable[str], level: int = Level.READ) -> bool:
        return any(kind in types and target == ALL and held >= level for kind, target, held in self.grants)

    def covers_any(self, types: Iterable[str], level: int) -> bool:
        return any(kind in types and held >= level for kind, _, held in self.grants)

    def covering(self, paths: Mapping[GrantType, str], level: int) -> Q:
        """Rows that a grant of at least `level` covers. `paths` leads from the row to the id of each grant type."""
        covered = Q(pk__in=[])
        for kind, path in paths.items():
            ids = sorted({target for each, target, held in self.grants if each == kind and held >= level})
            if ALL in ids:
                covered |= Q(**{f"{path}__isnull": False})
            elif ids:
                covered |= Q(**{f"{path}__in": ids})
        return covered
