"""Runs gunicorn and the background worker as children, until told to stop."""

import gc
import logging
import multiprocessing
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from typing import Any

from django.db import connection, connections
from gunicorn.app.base import BaseApplication

from stardust_mcp.core.stopping import STOP_SIGNALS, stop_on_signals
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.server.asgi.http_protocol import HttpProtocol
from stardust_mcp.server.listeners import assign_to_worker, close_unassigned, keep_a_worker_for_each
from stardust_mcp.worker import scheduler

DRAIN_SECONDS = 30
_OPEN_FILES = 65_536

log = logging.getLogger(__name__)


class _Gunicorn(BaseApplication):  # type: ignore[misc]
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Callable[..., Any]:
        from stardust_mcp.asgi import application

        return application


def supervise(listeners: Sequence[socket.socket], *, web_workers: int, with_worker: bool) -> None:
    stop = stop_on_signals()
    web = _fork(_serve_web, listeners, web_workers)
    background = _fork(_work, listeners) if with_worker else None
    while not stop.is_set() and web.is_alive():
        wait([web.sentinel], timeout=0.2)
        if background and not background.is_alive() and not stop.wait(1):
            log.error("The background worker ended with code %s. Starting another.", background.exitcode)
            background = _fork(_work, listeners)
    asked_to_stop = stop.is_set()
    _close(listeners)
    for child in filter(None, (web, background)):  # in this order: the calls that drain may be waiting for the worker
        child.terminate()
        child.join(DRAIN_SECONDS + 5)
        child.kill()
    if not asked_to_stop:
        raise Failed(f"gunicorn ended with code {web.exitcode}.")


def _fork(function: Callable[..., None], *arguments: Any) -> BaseProcess:
    """Forked, so that the children share this process's memory and start at once. No connection may cross."""
    connections.close_all()
    if connection.vendor == "postgresql":
        connection.close_pool()  # type: ignore[attr-defined]
    child = multiprocessing.get_context("fork").Process(target=_as_child, args=(os.getpid(), function, *arguments))
    child.start()
    return child


def _as_child(parent: int, function: Callable[..., None], *arguments: Any) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)

    os.setpgid(0, 0)  # Ctrl-C reaches the supervisor alone, which then stops its children in order
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=end_with_parent, daemon=True).start()
    function(*arguments)


def _serve_web(listeners: Sequence[socket.socket], workers: int) -> None:
    _raise_open_files_limit()
    # A full collection walks every parked request, and stalls all calls meanwhile. The default is 10.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    options = {
        "bind": [f"fd://{listener.detach()}" for listener in listeners],
        "workers": workers,
        "worker_class": "uvicorn_worker.UvicornWorker",
        "preload_app": True,
        "keepalive": 75,
        "graceful_timeout": DRAIN_SECONDS,
        "control_socket_disable": True,
        "loglevel": "warning",
        "pre_fork": assign_to_worker,
        "post_fork": close_unassigned,
        "nworkers_changed": keep_a_worker_for_each,
        "post_worker_init": _configure_uvicorn,
    }
    _Gunicorn(options).run()


def _configure_uvicorn(worker: Any) -> None:
    config = worker.config
    config.http, config.ws, config.lifespan = HttpProtocol, "none", "on"
    config.proxy_headers = False  # STARDUST_TRUSTED_PROXIES decides whose X-Forwarded-For counts


def _raise_open_files_limit() -> None:
    """Each waiting caller is an open socket, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _work(listeners: Sequence[socket.socket]) -> None:
    _close(listeners)
    scheduler.run(stop_on_signals())


def _close(listeners: Sequence[socket.socket]) -> None:
    for listener in listeners:
        listener.close()
