"""How `serve` shares its port among its web workers, and with nobody else."""

import http.client
import os
import signal
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.support.machine import web_workers
from tests.support.server import Server, manage


def held_by(pid, port):
    connections = psutil.Process(pid).net_connections("tcp4")
    return sum(each.laddr.port == port and each.status == psutil.CONN_ESTABLISHED for each in connections)


def test_a_second_serve_is_refused_the_port(server):
    done = manage("serve", "--no-worker", "--bind", f"127.0.0.1:{server.port}")
    assert done.returncode != 0
    assert f"Cannot listen on 127.0.0.1:{server.port}: Address already in use" in done.stderr


@pytest.mark.slow
def test_a_burst_is_spread_over_the_workers_and_a_dead_ones_share_waits_for_the_next(db):
    with Server("--no-worker") as server, ExitStack() as open_connections:
        first, second = web_workers(server)
        os.kill(second, signal.SIGSTOP)  # from a shared socket, the first would now accept them all
        burst = [http.client.HTTPConnection("127.0.0.1", server.port, timeout=60) for _ in range(100)]
        for connection in burst:
            open_connections.enter_context(closing(connection)).request("GET", "/healthz")
        os.kill(second, signal.SIGKILL)

        assert {connection.getresponse().status for connection in burst} == {200}
        assert 20 < held_by(first, server.port) < 80
