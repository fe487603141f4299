"""How `serve` shares its port among its web workers, and with nobody else."""

import http.client
import os
import signal
from contextlib import ExitStack, closing

import httpx2
import psutil
import pytest

from tests.support.machine import children, web_workers
from tests.support.programs import eventually
from tests.support.server import Server, manage


def held_by(pid, port):
    connections = psutil.Process(pid).net_connections("tcp4")
    return sum(each.laddr.port == port and each.status == psutil.CONN_ESTABLISHED for each in connections)


def statuses_on_new_connections(server):
    return {httpx2.get(f"{server.url}/healthz", trust_env=False, timeout=20).status_code for _ in range(20)}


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


@pytest.mark.slow
def test_every_socket_has_a_worker_after_sigttou_and_sighup(db):
    with Server("--no-worker") as server:
        (gunicorn,) = children(server.process.pid)
        os.kill(gunicorn, signal.SIGTTOU)
        assert statuses_on_new_connections(server) == {200}

        before = set(web_workers(server))
        os.kill(gunicorn, signal.SIGHUP)
        eventually(lambda: before.isdisjoint(children(gunicorn)))
        assert statuses_on_new_connections(server) == {200}
