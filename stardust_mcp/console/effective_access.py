"""A token's effective access, for the people who issue and review it."""

from dataclasses import dataclass

from django.db.models import Case, OuterRef, QuerySet, Subquery, When

from stardust_mcp.access.models import Grant, Switches, Token, granted_model
from stardust_mcp.access.principal import as_if_active
from stardust_mcp.access.scope import ALL, GrantType, Level, Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.dispatch import visible_actions
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.remote.target import Kind

MAX_NAMED = 30


@dataclass(frozen=True)
class Covered:
    """The rows of one type on which `level` is the highest that the token holds."""

    kind: str
    level: str
    count: int
    first: list[Project | Node | App]

    @property
    def more(self) -> int:
        return self.count - len(self.first)


def covered(scope: Scope) -> list[Covered]:
    found = []
    for model in (Project, Node, App):
        for level in reversed(Level):
            rows = model.restrict(scope, level).order_by("name")
            if level < Level.SHELL:
                rows = rows.exclude(pk__in=model.restrict(scope, level + 1).values_list("pk", flat=True))
            if count := rows.count():
                found.append(Covered(model.resource_type, level.label, count, list(rows.only("name")[:MAX_NAMED])))
    return found


def callable_actions(token: Token) -> list[str]:
    """What list_actions shows the token while it is active."""
    return [action.name for action in visible_actions.callable_by(as_if_active(token.pk))]


def warnings(token: Token) -> list[str]:
    scope, found = as_if_active(token.pk).scope, []
    if local := Node.restrict(scope, Level.SHELL).filter(kind=Kind.LOCAL).values_list("name", flat=True)[:5]:
        found.append(
            f"This token has shell on a local node ({', '.join(local)}), which is control of the platform itself: "
            "its database, its keys and every other node."
        )
    if not scope.grants:
        found.append("This token has no enabled grant, so it reaches no project, node or app.")
    if scope.limit and any(not _within(scope.limit, grant) for grant in token.grants.all() if grant.enable):
        found.append(f"Some of its grants go beyond the roles of its owner, {token.owner}. It gets no more than those.")
    if not Switches.load().enable_mcp:
        found.append("MCP is switched off, so no token works.")
    return found


def _within(limit: Scope, grant: Grant) -> bool:
    return grant.project_ids <= limit.project_ids(grant.level)


def named_grants() -> QuerySet[Grant]:
    """Grants that `target_of` can name without a query each."""
    names = (
        When(
            resource_type=kind,
            then=Subquery(granted_model(kind)._default_manager.filter(pk=OuterRef("resource_id")).values("name")),
        )
        for kind in GrantType.values
    )
    return Grant.objects.annotate(target_name=Case(*names)).order_by("-level", "pk")


def target_of(grant: Grant) -> str:
    if grant.resource_id == ALL:
        return f"all {grant.resource_type}s"
    return f"{grant.resource_type} {vars(grant)['target_name'] or f'{grant.resource_id} (deleted)'}"
