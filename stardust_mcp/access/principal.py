"""Reading a token, its grants and the switches, and counting its calls.

Every call runs these statements, so they are prepared by hand: the ORM takes six times as long. Nothing is cached,
which is why a change holds from the very next call on every worker.
"""

import hmac
import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import ip_network
from typing import Any

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from stardust_mcp.access.scope import Scope
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.addresses import within
from stardust_mcp.core.crypto import digest
from stardust_mcp.core.statements import Statement
from stardust_mcp.protocol.failures import Forbidden

_LOAD = """
    SELECT s.action_set, (SELECT stamp FROM core_secretsstamp),
           t.id, t.name, t.digest, t.enable, t.expire_time <= %s, t.tools, t.actions, t.approval, t.rate, t.networks,
           u.last_client, u.minute, g.resource_type, g.resource_id, g.level
    FROM access_switches s
    LEFT JOIN access_token t ON t.{key} = %s
    LEFT JOIN access_usage u ON u.token_id = t.id
    LEFT JOIN access_grant g ON g.token_id = t.id AND g.enable
    WHERE s.enable_mcp
"""
_LOAD_BY_DIGEST, _LOAD_BY_ID = Statement(_LOAD.format(key="digest")), Statement(_LOAD.format(key="id"))
# The rate limit's minute begins with the first call after the previous minute has ended.
_COUNT = Statement("""
    UPDATE access_usage
    SET call_count = call_count + %(calls)s, last_time = %(time)s, last_ip = %(address)s,
        calls_this_minute = CASE WHEN minute > %(now)s - 60 THEN calls_this_minute ELSE 0 END + %(calls)s,
        minute = CASE WHEN minute > %(now)s - 60 THEN minute ELSE %(now)s END
    WHERE token_id = %(token)s
      AND (%(rate)s = 0 OR CASE WHEN minute > %(now)s - 60 THEN calls_this_minute ELSE 0 END + %(calls)s <= %(rate)s)
""")

log = logging.getLogger(__name__)


class McpIsOff(Forbidden):
    pass


class Unauthenticated(Forbidden):
    code = -32001
    kind = "unauthorized"


@dataclass(frozen=True, slots=True)
class Principal:
    """A valid token, as it stands at this moment."""

    id: int
    name: str
    scope: Scope
    tools: str
    actions: str
    server_actions: str
    approval: int | None
    rate: int
    last_client: str
    minute_began: int
    secrets_stamp: str | None

    @property
    def actor(self) -> Actor:
        return Actor(ActorKind.TOKEN, self.name, self.id)

    @property
    def retry_after(self) -> int:
        left = self.minute_began + 60 - int(time.time())
        return left if 0 < left <= 60 else 60


def authenticate(secret: str, address: str) -> Principal:
    presented = digest(secret)
    rows = _query(_LOAD_BY_DIGEST, presented)
    name, stored, networks = rows[0][3], rows[0][4], rows[0][11]
    if not secret:
        raise Unauthenticated("No token was sent. Send it in an Authorization header, after the word Bearer.")
    if not hmac.compare_digest(presented, stored or ""):
        raise Unauthenticated("The token is unknown. It may have been reset or deleted.")
    if networks and not within(address, (ip_network(each, strict=False) for each in networks.split())):
        raise Unauthenticated(f"The token {name!r} may not be used from this address.")
    return _principal(rows)


def load(token_id: int) -> Principal:
    """For work that goes on after its call."""
    rows = _query(_LOAD_BY_ID, token_id)
    if rows[0][2] is None:
        raise Unauthenticated("The token was deleted.")
    return _principal(rows)


def count_calls(principal: Principal, calls: int, address: str) -> bool:
    """Counts the calls, unless they would pass the token's rate limit. A database that refuses lets them through."""
    values: dict[str, Any] = {"token": principal.id, "rate": principal.rate, "calls": calls, "address": address}
    try:
        return bool(_COUNT.run(values | {"time": _now(), "now": int(time.time())}).changed)
    except DatabaseError as error:
        log.error("A call by %r was not counted: %s", principal.name, error)
        return True


def _now() -> Any:
    return connection.ops.adapt_datetimefield_value(datetime.now(UTC))


def _query(statement: Statement, key: str | int) -> list[tuple[Any, ...]]:
    rows = statement.run([_now(), key]).rows
    if not rows:
        raise McpIsOff("MCP is switched off.")
    return rows


def _principal(rows: list[tuple[Any, ...]]) -> Principal:
    server_actions, stamp, pk, name, _, enable, expired = rows[0][:7]
    tools, actions, approval, rate, _, client, minute = rows[0][7:14]
    if not enable or expired:
        raise Unauthenticated(f"The token {name!r} {'has expired' if enable else 'is disabled'}.")
    return Principal(
        id=pk,
        name=name,
        scope=Scope(frozenset(row[14:] for row in rows if row[14]), pk),
        tools=tools,
        actions=actions,
        server_actions=server_actions,
        approval=approval,
        rate=settings.STARDUST_RATE_LIMIT if rate is None else rate,
        last_client=client,
        minute_began=minute,
        secrets_stamp=stamp,
    )
