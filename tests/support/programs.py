"""Finding the real programs that tests run against."""

import atexit
import os
import shutil
import socket
import sys
import time

import pytest


def require(name, *folders):
    """The program's path."""
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, folders)]))
    return found or unavailable(f"{name} is not installed")


def unavailable(reason):
    """The test skips, or fails where every program is meant to work."""
    if os.environ.get("STARDUST_TEST_REQUIRE_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason)


def free_port():
    """A port where nothing listens. On Linux it stays reserved, so that no test beside this one is given it too."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # lets a server listen there all the same
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:
        holder.close()
    return port


def eventually(check, timeout=60):
    """The first true value of `check()`."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(0.05)
    return value
