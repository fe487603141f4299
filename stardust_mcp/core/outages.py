"""Waiting for a database that is down, locked or full, for work that must not lose its result."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from functools import partial
from itertools import count
from typing import Any, ParamSpec, TypeVar

from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connection, connections
from django.db import Error as DatabaseError
from django.db.models import Model

PAUSE = 0.5

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)
stop_waiting = threading.Event()  # set while a worker exits, which a waiting thread would hold up
_may_wait = ContextVar("may_wait", default=True)


def is_outage(error: BaseException) -> bool:
    """Whether trying again can help. SQLite raises the same class for a fault in the SQL itself."""
    faulty_sql = getattr(error.__cause__, "sqlite_errorname", "") == "SQLITE_ERROR"
    return isinstance(error, OperationalError | InterfaceError) and not faulty_sql


def retrying(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls `function` until the database takes it. It must be safe to repeat: a commit's answer can be lost.

    The rows among `args` are put back as they were before each further try, as the database's are.
    Within a transaction there is one try, since only the whole can be repeated.
    """
    if connection.in_atomic_block or not _may_wait.get():
        return function(*args, **kwargs)
    originals = [(row, copy(row)) for row in args if isinstance(row, Model)]
    logged = False
    while True:
        try:
            with _no_waiting():
                return function(*args, **kwargs)
        except DatabaseError as error:
            if not is_outage(error) or stop_waiting.is_set():
                raise
            if not logged:
                log.warning("Work waits for the database: %s", error)
                logged = True
        connection.close_if_unusable_or_obsolete()
        for row, original in originals:
            vars(row).update(vars(copy(original)))
        stop_waiting.wait(PAUSE)


@contextmanager
def retrying_reads() -> Iterator[None]:
    """In this thread, the ORM's reads wait for the database, lazy ones such as `step.node` included."""
    database = connections[DEFAULT_DB_ALIAS]  # this thread's own object
    # Django has a hook around each query, but none around connecting.
    vars(database)["ensure_connection"] = partial(retrying, database.ensure_connection)
    try:
        with database.execute_wrapper(_retry_read):
            yield
    finally:
        del vars(database)["ensure_connection"]


def _retry_read(execute: Callable[..., Any], sql: str, params: Any, many: bool, context: dict[str, Any]) -> Any:
    database, wrapper = context["connection"], context["cursor"]
    tries = count()

    def attempt() -> Any:
        if next(tries):  # the cursor went with its connection
            wrapper.cursor = database.cursor().cursor
        return execute(sql, params, many, context)

    return retrying(attempt) if sql.startswith("SELECT") else execute(sql, params, many, context)


@contextmanager
def best_effort() -> Iterator[None]:
    """For what will be asked or written again anyway: it neither waits for the database nor fails with it."""
    with _no_waiting(), suppress(DatabaseError):
        yield


@contextmanager
def _no_waiting() -> Iterator[None]:
    previous = _may_wait.set(False)
    try:
        yield
    finally:
        _may_wait.reset(previous)
