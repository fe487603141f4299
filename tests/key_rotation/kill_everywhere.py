"""A program that kills a rotation before each different write that it makes, and looks at what is left.

Each part runs in a fork, since starting Django that often would take minutes. It prints the points of the kills.
"""

import multiprocessing
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

import django

django.setup()

from django.conf import settings  # noqa: E402
from django.db import connection  # noqa: E402

from stardust_mcp.audit import chain  # noqa: E402
from stardust_mcp.core import secret_keys  # noqa: E402
from stardust_mcp.core.actor import SYSTEM  # noqa: E402
from stardust_mcp.key_rotation.rotation import rotate  # noqa: E402
from tests.key_rotation import stored  # noqa: E402

FORKS = multiprocessing.get_context("fork")


def in_fork(function, *arguments):
    """Its exit code and its result."""
    receiving, sending = FORKS.Pipe(duplex=False)
    child = FORKS.Process(target=lambda: sending.send(function(*arguments)))
    child.start()
    sending.close()
    result = None
    with suppress(EOFError):
        result = receiving.recv()
    child.join()
    return child.exitcode, result


def rotate_until(fatal):
    points = []

    def reach(point):
        points.append(point)
        if point == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_statement(execute, sql, *rest):
        if written := re.match(r"(UPDATE|INSERT INTO|DELETE FROM|LOCK TABLE|PRAGMA) \S+", sql):
            reach(f"before {written[0]}")
        result = execute(sql, *rest)
        if written:
            reach(f"after {written[0]}")
        return result

    def on_event(event, arguments):
        if event in ("open", "os.rename", "os.remove") and re.search(r"secret_key.*(draft|old)", str(arguments[0])):
            reach(f"{event} {Path(arguments[0]).name}")

    sys.addaudithook(on_event)
    with connection.execute_wrapper(on_statement):
        assert not rotate(SYSTEM, lambda message: reach(re.sub(r"\d+|/\S+", "", message))).unreadable
    return list(dict.fromkeys(points))


def look():
    chain.verify()
    return stored.plain_values()


def finish(former):
    values = look()
    rotate_until(None)
    assert (look(), stored.opened_by(former)) == (values, set())
    return values


def main(every):
    code, values = in_fork(look)
    assert code == 0
    in_fork(rotate_until, None)  # the first does more than the later ones
    points = in_fork(rotate_until, None)[1]
    # Those in the key's files and in the retiring transaction matter most. The columns are all treated alike.
    for number, point in enumerate(points):
        if re.search("secret.key|retiredkey|session|anchor|PRAGMA", point) or number % every == 0:
            former = secret_keys.Key((settings.STARDUST_HOME / "secret_key").read_text())
            assert in_fork(rotate_until, point)[0] == -signal.SIGKILL, point
            assert in_fork(finish, former) == (0, values), point
            print(point)


if __name__ == "__main__":
    main(int(sys.argv[1]))
