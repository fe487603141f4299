"""The database goes away, for longer than a lease, in the middle of commands and a rollout."""

import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.support.load import post
from tests.support.machine import Machine
from tests.support.postgres import Postgres
from tests.support.programs import eventually, require

pytestmark = pytest.mark.slow

LEASE = 10


@pytest.fixture(params=["sqlite", "postgresql"])
def site(request, tmp_path):
    """An installation, and a context manager during which its database is away."""
    variables = {"STARDUST_LEASE_SECONDS": LEASE, "STARDUST_DATABASE_TIMEOUT": 2}

    @contextmanager
    def locked():
        with closing(sqlite3.connect(tmp_path / "home/stardust.sqlite3", timeout=60)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def stopped():
        postgres.stop()
        yield
        postgres.start()

    if request.param == "sqlite":
        yield Machine(tmp_path / "home", **variables), locked
    else:
        with Postgres() as postgres:
            yield Machine(tmp_path / "home", DATABASE_URL=postgres.url, **variables), stopped


def repository(folder):
    folder.mkdir()
    (folder / "edition").write_text("one")
    git = [require("git"), "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in ["init", "--initial-branch=main"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "One"]:
        subprocess.run([*git, *arguments], cwd=folder, check=True, capture_output=True)
    return str(folder)


def test_no_result_is_lost_and_none_is_untrue(site, tmp_path):
    machine, outage = site
    begun, during, after = (tmp_path / name for name in ("begun", "during", "after"))
    begun.touch()

    def until(gate, name):
        return f"echo {name} >>{begun}; until [ -e {gate} ]; do sleep 0.2; done"

    deploy = {
        "name": "app",
        "runner": "command",
        "repository": repository(tmp_path / "repository"),
        "build_node": "a",
        "start_command": f"{until(during, 'start')}; touch up",
        "stop_command": "rm -f up",
        "status_command": "[ -e up ]",
        "health_check": "true",
        "targets": [{"node": name, "directory": str(tmp_path / name)} for name in "ab"],
    }
    machine.apply(nodes=[{"name": name, "kind": "local"} for name in "ab"], apps=[{"name": "app"}], deploys=[deploy])
    secret = machine.issue()
    # The second worker sees every lease lapse, and must leave the work to the first.
    with machine.serve("--workers", "1") as server, machine.work(), ThreadPoolExecutor() as threads:

        def call(action, **params):
            return post(server, secret, action, **params)[1]

        def send(command, timeout):
            return threads.submit(call, "node_send_command", node_id="a", command=command, timeout=timeout)

        assert call("deploy_compile", deploy_id="app", timeout=100)["status"] == "succeeded"
        rolling = threads.submit(call, "deploy_rollout", deploy_id="app", timeout=8)
        eventually(begun.read_text)
        patient = send(f"{until(during, 'patient')}; echo kept", 100)
        outlasting = send(f"{until(after, 'outlasting')}; echo alive", 0)
        eventually(lambda: len(begun.read_text().split()) == 3)
        impatient = send(f"{until(during, 'impatient')}; echo broken; exit 3", 5)
        eventually(lambda: len(begun.read_text().split()) == 4)

        with outage():
            during.touch()
            time.sleep(LEASE + 1)
            job, hurried = rolling.result(), impatient.result()
        assert "Do not send it again" in hurried.get("message", ""), hurried
        assert "job_get" in job.get("message", ""), job
        assert (patient.result()["status"], patient.result()["reply"]) == ("done", "kept\n")

        eventually(lambda: "error" not in call("node_search", keyword=""))
        job = call("job_get", job_id=job["job_id"], timeout=100)
        assert (job["status"], [step["status"] for step in job["steps"]]) == ("succeeded", ["Success"] * 2), job
        installs = call("deploy_list_nodes", deploy_id="app")["records"]
        assert [(each["version"], each["state"]) for each in installs] == [("1", "healthy")] * 2
        after.touch()
        ends = [
            call("node_get_command", command_id=each["command_id"], timeout=60)
            for each in (hurried, outlasting.result())
        ]
        assert [(each["status"], each["reply"]) for each in ends] == [("error", "broken\n"), ("done", "alive\n")]
        assert sorted(begun.read_text().split()) == ["impatient", "outlasting", "patient", "start", "start"]

        def audited():
            entries = call("get_audit_log", key="node_send_command")["records"]
            return sorted(each["outcome"] for each in entries if each["action"] == "node_send_command" and each["tool"])

        eventually(lambda: audited() == ["ok"] * 3)
    machine.run("audit", "verify")
