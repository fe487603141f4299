"""Two web servers and two workers, each with a home of its own, on one PostgreSQL."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import psycopg
import pytest

from tests.support.load import Load, post
from tests.support.machine import Machine
from tests.support.postgres import Postgres
from tests.support.programs import eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("machines")
    with Postgres() as postgres, ExitStack() as running, ThreadPoolExecutor() as threads:
        shared = {
            "DATABASE_URL": postgres.url,
            "STARDUST_SECRET_KEY": "shared by all",
            "STARDUST_ARCHIVE_DIR": folder / "archives",
        }
        machines = [Machine(folder / str(number), **shared) for number in range(5)]
        # All at once, so that they race to migrate the empty database.
        starting = [threads.submit(each.serve, "--no-worker", "--workers", "1") for each in machines[:2]]
        for each in machines[2:4]:
            running.enter_context(each.work(STARDUST_PROBE_INTERVAL=3600))
        servers = [running.enter_context(each.result()) for each in starting]
        machines[4].apply(nodes=[{"name": f"n{number}", "kind": "local"} for number in range(3)])
        yield SimpleNamespace(postgres=postgres, servers=servers, shell=machines[4])


def ask(cluster, sql):
    with psycopg.connect(cluster.postgres.url) as database:
        return database.execute(sql).fetchall()


def test_a_rate_limit_and_a_revocation_hold_across_machines(cluster):
    secret = cluster.shell.run("token", "issue", "limited", "--all", "--rate", "4")
    statuses = [post(server, secret, "node_search", keyword="")[0] for server in cluster.servers * 3]
    assert statuses == [200] * 4 + [429] * 2
    cluster.shell.run("token", "disable", "limited")
    assert [post(server, secret, "node_search", keyword="")[0] for server in cluster.servers] == [401, 401]


def test_an_approved_call_repeated_on_every_machine_runs_once(cluster, tmp_path):
    secret = cluster.shell.issue("--approval", "shell")

    def send(server):
        return post(server, secret, "node_send_command", node_id="n0", command=f"echo >>{tmp_path}/runs", timeout=60)[1]

    (approval,) = {send(server)["error"]["approval_id"] for server in cluster.servers}
    cluster.shell.run("approval", "approve", approval)
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(send, cluster.servers * 4))
    assert Counter(each.get("status") or each["error"]["kind"] for each in answers) == {
        "done": 1,
        "approval_required": 7,
    }
    assert (tmp_path / "runs").read_text() == "\n"


def test_each_command_runs_once(cluster, tmp_path):
    secret = cluster.shell.issue()

    def send(number):
        params = {"node_id": f"n{number % 3}", "command": f"echo {number} >>{tmp_path}/runs", "timeout": 60}
        return post(cluster.servers[number % 2], secret, "node_send_command", **params)[1]["status"]

    with ThreadPoolExecutor(10) as threads:
        assert set(threads.map(send, range(30))) == {"done"}
    assert sorted(map(int, (tmp_path / "runs").read_text().split())) == list(range(30))


def test_each_job_and_each_probe_runs_once(cluster, tmp_path):
    commands = {"start_command": f"echo >>{tmp_path}/starts", "stop_command": "true"}
    deploy = {"name": "app", "runner": "command", "status_command": f"[ -e {tmp_path}/starts ]", **commands}
    cluster.shell.apply(apps=[{"name": "app"}], deploys=[deploy | {"directory": str(tmp_path), "targets": ["n0"]}])
    secret = cluster.shell.issue()

    with ThreadPoolExecutor() as threads:
        jobs = threads.map(lambda at: post(at, secret, "app_start", app_id="app", timeout=60)[1], cluster.servers * 2)
        assert {job["status"] for job in jobs} == {"succeeded"}

    assert (tmp_path / "starts").read_text() == "\n"

    def probes():
        return [len(history) for (history,) in ask(cluster, "SELECT history FROM fleet_health") if history]

    eventually(lambda: len(probes()) == 3)
    assert probes() == [1, 1, 1]


def test_a_restart_of_postgresql_gives_clear_errors_and_then_all_goes_on(cluster):
    secret = cluster.shell.issue()
    with Load(cluster.servers[0], secret, 2) as one, Load(cluster.servers[1], secret, 2) as two:
        one.wait_for_more()
        cluster.postgres.stop()
        eventually(lambda: all(503 in dict(load.errors) for load in (one, two)))
        cluster.postgres.start()
        for load in (one, two):
            load.wait_for_more()
    assert all("database" in message for _, message in one.errors + two.errors)
    assert one.broken + two.broken == 0
    sent = post(cluster.servers[0], secret, "node_send_command", node_id="n0", command="echo back", timeout=60)
    assert sent[1]["reply"] == "back\n"

    def unrecorded():
        found = ask(cluster, "SELECT arguments FROM audit_entry WHERE action = 'node_search' AND sequence > 0")
        return Counter(one.answered + two.answered) - Counter(
            json.loads(text)["params"]["keyword"] for (text,) in found
        )

    eventually(lambda: not unrecorded())
    cluster.shell.run("audit", "verify")
