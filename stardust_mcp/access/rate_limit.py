"""Counting a token's calls, in one statement that also applies its limit."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection

from stardust_mcp.access.principal import TokenPrincipal
from stardust_mcp.core.statements import Statement

# The limit's minute begins with the first call after the previous minute has ended.
_COUNT = Statement("""
    UPDATE access_usage
    SET call_count = call_count + %(calls)s, last_time = %(time)s, last_ip = %(address)s,
        calls_this_minute = CASE WHEN minute > %(now)s - 60 THEN calls_this_minute ELSE 0 END + %(calls)s,
        minute = CASE WHEN minute > %(now)s - 60 THEN minute ELSE %(now)s END
    WHERE token_id = %(token)s
      AND (%(rate)s = 0 OR CASE WHEN minute > %(now)s - 60 THEN calls_this_minute ELSE 0 END + %(calls)s <= %(rate)s)
""")

log = logging.getLogger(__name__)


def count_calls(token: TokenPrincipal, calls: int, address: str) -> bool:
    """Counts the calls, unless they would pass the limit. A database that refuses lets them through."""
    values: dict[str, Any] = {"token": token.actor.id, "rate": token.rate, "calls": calls, "address": address}
    now = {"time": connection.ops.adapt_datetimefield_value(datetime.now(UTC)), "now": int(time.time())}
    try:
        return bool(_COUNT.run(values | now).changed)
    except DatabaseError as error:
        log.error("A call by %r was not counted: %s", token.actor.name, error)
        return True


def retry_after(token: TokenPrincipal) -> int:
    left = token.minute_began + 60 - int(time.time())
    return left if 0 < left <= 60 else 60
