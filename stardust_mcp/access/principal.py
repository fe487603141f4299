"""Who calls, with the rights that they have at this moment. Every kind of caller is loaded here, as a Principal.

Every call on /mcp runs these statements, so they are prepared by hand: the ORM takes six times as long. Nothing is
cached, which is why a change holds from the very next call on every worker.
"""

import hmac
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC
from ipaddress import ip_network
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import User

from stardust_mcp.access import action_set
from stardust_mcp.access.models import token_state
from stardust_mcp.access.scope import ALL, APPROVING_ROLES, ROLE_LEVELS, GrantType, Level, Scope
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.addresses import within
from stardust_mcp.core.crypto import digest
from stardust_mcp.core.statements import Statement
from stardust_mcp.protocol.failures import Forbidden

_TOKEN = """
    SELECT s.enable_mcp, s.action_set, (SELECT stamp FROM core_secretsstamp), t.id, t.name, t.digest, t.networks,
           t.enable, t.expire_time, t.owner_id, t.tools, t.actions, t.approval, t.rate, u.last_client, u.minute,
           g.resource_type, g.resource_id, g.level
    FROM (SELECT 1) AS one_row
    LEFT JOIN access_switches s ON s.id = 1
    LEFT JOIN access_token t ON t.{key} = %s
    LEFT JOIN access_usage u ON u.token_id = t.id
    LEFT JOIN access_grant g ON g.token_id = t.id AND g.enable
"""
_TOKEN_BY_DIGEST, _TOKEN_BY_ID = Statement(_TOKEN.format(key="digest")), Statement(_TOKEN.format(key="id"))
_ROLES = Statement("""
    SELECT u.is_active, u.is_superuser AND u.is_staff, m.project_id, m.role
    FROM auth_user u
    LEFT JOIN access_membership m
        ON m.user_id = u.id OR m.group_id IN (SELECT group_id FROM auth_user_groups WHERE user_id = u.id)
    WHERE u.id = %s
""")


class McpIsOff(Forbidden):
    pass


class Unauthenticated(Forbidden):
    code = -32001
    kind = "unauthorized"


@dataclass(frozen=True, slots=True)
class Principal:
    scope: Scope
    permissions: frozenset[str] = frozenset()  # Django's, which hold in every project
    actions: str = action_set.EVERYTHING
    server_actions: str = action_set.EVERYTHING
    approval: int | None = None  # the level from which its own calls need a person's approval

    @property
    def actor(self) -> Actor:
        return self.scope.actor

    def for_action(self, name: str) -> Self:
        """With a permission that the action names, the principal may run it on anything."""
        if self.permissions.isdisjoint(action_set.permissions.get(name, ())):
            return self
        return replace(self, scope=replace(Scope.everything(self.actor), approves=self.scope.approves))


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenPrincipal(Principal):
    """With what /mcp itself needs, from the same statement."""

    mcp_is_on: bool
    state: str
    tools: str
    rate: int
    last_client: str
    minute_began: int
    secrets_stamp: str | None


def authenticate(secret: str, address: str) -> TokenPrincipal:
    presented = digest(secret)
    rows = _TOKEN_BY_DIGEST.run([presented]).rows
    if not rows[0][0]:
        raise McpIsOff("MCP is switched off.")
    if not secret:
        raise Unauthenticated("No token was sent. Send it in an Authorization header, after the word Bearer.")
    if not hmac.compare_digest(presented, rows[0][5] or ""):
        raise Unauthenticated("The token is unknown. It may have been reset or deleted.")
    return _admit(rows, address)


def for_token_at(token_id: int, address: str) -> TokenPrincipal:
    """For a caller who has proved by other means than its secret that it holds the token."""
    return _admit(_rows_of(token_id), address)


def _admit(rows: list[tuple[Any, ...]], address: str) -> TokenPrincipal:
    name, _, networks = rows[0][4:7]
    if networks and not within(address, (ip_network(each, strict=False) for each in networks.split())):
        raise Unauthenticated(f"The token {name!r} may not be used from this address.")
    return _require_active(_token_from(rows))


def for_token(token_id: int) -> TokenPrincipal:
    return _require_active(as_if_active(token_id))


def as_if_active(token_id: int) -> TokenPrincipal:
    """For showing what a token can do. It authorizes nothing."""
    return _token_from(_rows_of(token_id))


def _rows_of(token_id: int) -> list[tuple[Any, ...]]:
    rows = _TOKEN_BY_ID.run([token_id]).rows
    if rows[0][3] is None:
        raise Unauthenticated("The token was deleted.")
    return rows


def for_user(user: User) -> Principal:
    actor = Actor(ActorKind.USER, user.get_username(), user.pk)
    scope = _scope_of_user(user.pk, actor)
    if scope is None:
        raise Forbidden(f"The user {actor.name!r} is no longer active.")
    # A role lets anyone into the admin, and must not wake the permissions of someone who was taken off the staff.
    permissions = frozenset(user.get_all_permissions() if user.is_staff else ())
    if "access.change_approval" in permissions:
        scope = replace(scope, approves=frozenset([ALL]))
    return Principal(scope, permissions)


def for_webhook(name: str, pipeline_id: int, project_id: int) -> Principal:
    grants = frozenset([(GrantType.PROJECT.value, project_id, Level.OPERATE.value)])
    return Principal(Scope(grants, Actor(ActorKind.WEBHOOK, name, pipeline_id)), actions="pipeline_trigger")


def for_operator(actor: Actor) -> Principal:
    """The command line, or the platform itself. Either has the database, and so every right."""
    return Principal(Scope.everything(actor))


def load(actor: Actor) -> Principal:
    """For work that goes on after its call. Raises Forbidden if the actor is gone."""
    return loaders[actor.kind](actor)


def _load_user(actor: Actor) -> Principal:
    return for_user(User.objects.filter(pk=actor.id or 0).first() or User(pk=0, username=actor.name))


loaders: dict[str, Callable[[Actor], Principal]] = {  # the package that has the webhooks adds theirs
    ActorKind.TOKEN: lambda actor: for_token(actor.id or 0),
    ActorKind.USER: _load_user,
    ActorKind.COMMAND_LINE: for_operator,
    ActorKind.SYSTEM: for_operator,
}


def _scope_of_user(user_id: int, actor: Actor) -> Scope | None:
    """What the user's roles give to `actor`, which is the user or one of their tokens. None unless they are active."""
    rows = _ROLES.run([user_id]).rows
    if not (rows and rows[0][0]):
        return None
    if rows[0][1]:
        return Scope.everything(actor)
    roles = [row[2:] for row in rows if row[2]]
    return Scope(
        frozenset((GrantType.PROJECT.value, project, ROLE_LEVELS[role]) for project, role in roles),
        actor,
        frozenset(project for project, role in roles if role in APPROVING_ROLES),
    )


def _token_from(rows: list[tuple[Any, ...]]) -> TokenPrincipal:
    mcp_is_on, server_actions, stamp, pk, name, _, _, enable, expires, owner_id = rows[0][:10]
    tools, actions, approval, rate, client, minute = rows[0][10:16]
    actor, limit, owner_is_active = Actor(ActorKind.TOKEN, name, pk), None, True
    if owner_id:
        owner = _scope_of_user(owner_id, actor)
        owner_is_active, limit = owner is not None, owner or Scope(frozenset(), actor)
        limit = None if limit.covers_all(GrantType.values) else limit
    return TokenPrincipal(
        Scope(frozenset(row[16:] for row in rows if row[16]), actor, limit=limit),
        actions=actions,
        server_actions=action_set.EVERYTHING if server_actions is None else server_actions,
        approval=approval,
        mcp_is_on=bool(mcp_is_on),
        state=token_state(enable, expires and expires.replace(tzinfo=expires.tzinfo or UTC), owner_is_active),
        tools=tools,
        rate=settings.STARDUST_RATE_LIMIT if rate is None else rate,
        last_client=client,
        minute_began=minute,
        secrets_stamp=stamp,
    )


def _require_active(token: TokenPrincipal) -> TokenPrincipal:
    if not token.mcp_is_on:
        raise McpIsOff("MCP is switched off.")
    if token.state != "active":
        why = "has expired" if token.state == "expired" else "is disabled"
        raise Unauthenticated(f"The token {token.actor.name!r} {why}.")
    return token
