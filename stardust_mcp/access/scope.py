"""What a token's grants, or a person's roles, add up to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from django.db import models
from django.db.models import Q

from stardust_mcp.core.actor import SYSTEM, Actor

ALL = 0  # the id in a grant that covers every row of its type


class Level(models.IntegerChoices):
    """Each level includes those before it."""

    READ = 1, "read"
    OPERATE = 2, "operate"
    SHELL = 3, "shell"


APPROVAL_LEVELS = Level.choices[1:]
MANAGE = 4  # above every Level, and in no token's grant: editing the rows themselves, as a project's admin may


class Role(models.TextChoices):
    VIEWER = "viewer", "viewer"
    OPERATOR = "operator", "operator"
    APPROVER = "approver", "approver"
    ADMIN = "admin", "admin"


ROLE_LEVELS: dict[str, int] = {
    Role.VIEWER: Level.READ,
    Role.OPERATOR: Level.OPERATE,
    Role.APPROVER: Level.READ,
    Role.ADMIN: MANAGE,
}
APPROVING_ROLES = (Role.APPROVER, Role.ADMIN)


class GrantType(models.TextChoices):
    PROJECT = "project", "project"
    NODE = "node", "node"
    APP = "app", "app"


@dataclass(frozen=True, slots=True)
class Scope:
    grants: frozenset[tuple[str, int, int]]  # type, id, level
    actor: Actor = SYSTEM  # whose own commands and requests it covers
    approves: frozenset[int] = frozenset()  # the projects whose requests it may decide, or ALL
    limit: "Scope | None" = None  # for a token with an owner, what the owner has: it gets no more than that

    @classmethod
    def everything(cls, actor: Actor) -> "Scope":
        return cls(frozenset((kind, ALL, MANAGE) for kind in GrantType.values), actor, frozenset([ALL]))

    @property
    def token_id(self) -> int | None:
        return self.actor.token_id

    @property
    def highest(self) -> int:
        own = max((level for _, _, level in self.grants), default=0)
        return min(own, self.limit.highest) if self.limit else own

    def covers_all(self, types: Iterable[str], level: int = Level.READ) -> bool:
        own = any(kind in types and target == ALL and held >= level for kind, target, held in self.grants)
        return own and not self.limit

    def covers_any(self, types: Iterable[str], level: int) -> bool:
        return self.highest >= level and any(kind in types and held >= level for kind, _, held in self.grants)

    def project_ids(self, level: int = Level.READ) -> set[int]:
        """The projects on which it has a grant or a role of at least `level`, or ALL."""
        return {target for kind, target, held in self.grants if kind == GrantType.PROJECT and held >= level}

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
