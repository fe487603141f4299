"""When notifications do not arrive, an answer is late and not lost."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.load import post
from tests.support.machine import Machine, children
from tests.support.postgres import Postgres
from tests.support.programs import eventually, free_port, require
from tests.waiting.callers import HOUSE, Callers, result_of

pytestmark = pytest.mark.slow

POOLER = """\
[databases]
postgres = host=127.0.0.1 port={database_port} user=stardust
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Postgres() as postgres:
        machine = Machine(tmp_path_factory.mktemp("site") / "home", DATABASE_URL=postgres.url, **HOUSE)
        machine.apply(nodes=[{"name": "local", "kind": "local"}])
        yield SimpleNamespace(postgres=postgres, machine=machine, secret=machine.issue())


@contextmanager
def serving(site, **variables):
    with (
        site.machine.serve("--no-worker", "--workers", "1", **variables) as server,
        Callers(server, site.secret) as callers,
    ):
        yield callers


def park(site, callers):
    return callers.park(site.secret, "node_send_command", node_id="local", command="true")


def finish_commands(site):
    with psycopg.connect(site.postgres.url) as database:
        database.execute("UPDATE fleet_command SET status = 'done'")


def test_a_change_that_nobody_heard_during_a_restart(site):
    with serving(site) as callers:
        sender = park(site, callers)
        (web_worker,) = children(children(callers.server.process.pid)[0])
        os.kill(web_worker, signal.SIGSTOP)  # so that it cannot listen again before the change
        try:
            site.postgres.stop()
            site.postgres.start()
            finish_commands(site)
        finally:
            os.kill(web_worker, signal.SIGCONT)
        assert result_of(sender)["status"] == "done"

        eventually(lambda: "error" not in post(callers.server, site.secret, "node_search", keyword="")[1])
        sender = park(site, callers)
        finish_commands(site)
        assert result_of(sender)["status"] == "done"


@contextmanager
def pgbouncer(postgres, mode):
    """Yields the database's URL through it."""
    port, config = free_port(), postgres.folder / "pgbouncer.ini"
    config.write_text(POOLER.format(database_port=postgres.port, port=port, mode=mode))
    config.chmod(0o644)
    url = f"postgres://stardust@127.0.0.1:{port}/postgres"

    def answers():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with subprocess.Popen([require("pgbouncer"), config], user=user) as pooler:
        try:
            eventually(answers)
            yield url
        finally:
            pooler.kill()


@pytest.mark.parametrize("mode", ["session", "transaction"])
def test_through_pgbouncer(site, mode):
    with pgbouncer(site.postgres, mode) as url, serving(site, DATABASE_URL=url) as callers:
        sender = park(site, callers)
        if mode == "transaction":
            eventually(lambda: "must be in session mode" in callers.server.output)
        finish_commands(site)
        assert result_of(sender)["status"] == "done"
        assert callers.server.output.count("woken late") == (mode == "transaction")
