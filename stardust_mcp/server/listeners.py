"""The listening sockets: one for each web worker, so that the kernel spreads connections among them.

From a shared socket, the worker that wakes first accepts a whole burst, such as all the apps after a restart.
"""

import socket
import sys
from typing import Any

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.server.asgi.types import STALL_SECONDS

_BACKLOG = 2048


def listen(bind: str, workers: int) -> list[socket.socket]:
    host, _, port = bind.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise Failed(f"--bind takes HOST:PORT, such as 127.0.0.1:6600, not {bind!r}.")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        # Without SO_REUSEPORT at first, or a second `serve` would share the port instead of being refused.
        exclusive = socket.create_server((host.strip("[]"), int(port)), family=family, backlog=_BACKLOG)
        if sys.platform != "linux":  # only Linux spreads connections among such sockets
            return [exclusive]
        with exclusive:
            address = exclusive.getsockname()
        listeners = [
            socket.create_server(address, family=family, backlog=_BACKLOG, reuse_port=True) for _ in range(workers)
        ]
    except OSError as error:
        raise Failed(f"Cannot listen on {bind}: {error.strerror}.") from None
    for listener in listeners:  # or an answer that its client never reads would stay in memory for good
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000)
    return listeners


def assign_to_worker(arbiter: Any, worker: Any) -> None:
    """gunicorn's `pre_fork`. A worker that replaces another gets its socket, with the connections that wait there."""
    newest = list(reversed(arbiter.WORKERS.values()))[: len(arbiter.LISTENERS) - 1]  # after SIGHUP, older ones leave
    taken = [listener for other in newest for listener in other.sockets]
    worker.sockets = [min(arbiter.LISTENERS, key=taken.count)]


def keep_a_worker_for_each(arbiter: Any, workers: int, _before: int | None) -> None:
    """gunicorn's `nworkers_changed`. After SIGTTOU, a socket would go on taking connections that nobody accepts."""
    if workers < len(arbiter.LISTENERS):
        arbiter.num_workers = len(arbiter.LISTENERS)


def close_unassigned(arbiter: Any, worker: Any) -> None:
    """gunicorn's `post_fork`. A copy would keep a socket listening after its own worker has stopped accepting."""
    for listener in arbiter.LISTENERS:
        if listener not in worker.sockets:
            listener.close()
