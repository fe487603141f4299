from collections.abc import Awaitable, Callable
from typing import Any

Scope = dict[str, Any]
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

STALL_SECONDS = 60  # for which a client may neither send what it has announced, nor read


class ClientGone(OSError):
    """It has hung up, or stalled."""
