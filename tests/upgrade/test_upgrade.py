"""Today's code takes over a home from the code of 0.1.0."""

import json
import os
import signal

import pytest

from tests.support.load import post
from tests.support.processes import alive
from tests.support.programs import eventually
from tests.upgrade.released_home import TASK_FILES, ReleasedHome, greetings, logged_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = ReleasedHome(tmp_path_factory.mktemp("upgrade"))
    yield home
    if (home.folder / "app/app.pid").exists() and alive(home.app_pid):
        os.kill(home.app_pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def upgraded(home):
    home.machine.apply(deploys=[{"name": "running", "directory": str(home.folder / "elsewhere")}])
    with home.machine.serve("--workers", "1") as server:
        yield server


def decide(server, approval_id):
    with logged_in(server, "on-call") as person:
        assert person.post(f"/admin/access/approval/{approval_id}/approve/").status_code == 302


def job_after(home, server, name, timeout=100):
    return post(server, home.tokens["agent"], "job_get", job_id=home.jobs[name], timeout=timeout)[1]


def test_people_keep_their_permissions_and_gain_none(upgraded):
    pages = ["releases/deployset/1/change", "releases/job", "access/approval", "fleet/node", "access/token"]

    def opened_by(name):
        with logged_in(upgraded, name) as person:
            return [page for page in pages if person.get(f"/admin/{page}/").status_code == 200]

    assert opened_by("deployer") == ["releases/deployset/1/change", "releases/job"]
    assert opened_by("on-call") == ["access/approval"]


def test_tokens_keep_their_grants(home, upgraded):
    listed = json.loads(home.machine.run("token", "list", "--json"))
    for before, now in zip(home.token_list, listed, strict=True):
        kept = [key for key in before if key != "call_count" and not key.startswith("last_")]
        assert [now[key] for key in kept] == [before[key] for key in kept]

    def nodes_of(token):
        return sorted(
            node["name"] for node in post(upgraded, home.tokens[token], "node_search", keyword="")[1]["records"]
        )

    assert (nodes_of("agent"), nodes_of("reader")) == (["open", "protected"], ["open"])


def test_an_approved_call_runs_once_when_it_is_repeated(home, upgraded):
    assert home.times_run("approved") == 0

    done = home.append(upgraded, "protected", "approved", 5)

    assert "error" not in done, done
    eventually(lambda: home.times_run("approved"))
    assert home.append(upgraded, "protected", "approved", 5)["error"]["kind"] == "approval_required"
    assert home.times_run("approved") == 1


def test_a_pending_call_still_waits_and_can_be_approved(home, upgraded):
    assert home.append(upgraded, "protected", "pending", 5)["error"]["approval_id"] == home.approvals["pending"]

    decide(upgraded, home.approvals["pending"])

    assert "error" not in home.append(upgraded, "protected", "pending", 5)
    assert eventually(lambda: home.times_run("pending")) == 1


def test_a_queued_command_runs(home, upgraded):
    done = post(upgraded, home.tokens["agent"], "node_get_command", command_id=home.command_id, timeout=100)[1]

    assert (done["status"], home.times_run("queued")) == ("done", 1)


@pytest.mark.parametrize("name", ["by-token", "by-person"])
def test_a_queued_job_runs(home, upgraded, name):
    job = job_after(home, upgraded, name)

    assert (job["status"], home.times_run(name)) == ("succeeded", 1), job


def test_a_held_push_runs_once_it_is_approved(home, upgraded):
    assert (job_after(home, upgraded, "by-push", timeout=1)["status"], home.times_run("by-push")) == ("submitted", 0)

    decide(upgraded, home.approvals["by-push"])

    job = job_after(home, upgraded, "by-push")
    assert (job["status"], home.times_run("by-push")) == ("succeeded", 1), job


def test_an_approval_that_names_no_commit_holds_for_one_run(home, upgraded):
    decide(upgraded, home.build_approval)

    assert home.trigger(upgraded)["status"] == "Success"
    assert home.trigger(upgraded)["error"]["kind"] == "approval_required"


def test_an_app_that_still_runs_is_stopped_where_it_was_started(home, upgraded):
    assert alive(home.app_pid)

    job = post(upgraded, home.tokens["agent"], "app_stop", app_id="running", timeout=100)[1]

    assert (job["status"], alive(home.app_pid)) == ("succeeded", False), job


def test_the_audit_keeps_its_rows_and_chain_and_takes_in_the_spool(home, upgraded):
    spool = home.machine.home / "audit-spool"
    eventually(lambda: not list(spool.glob("*.json")))

    now = home.machine.audit()

    assert list(spool.iterdir()) == []
    assert [row["action"] for row in now].count("spooled_call") == 1
    by_id = {row["id"]: row for row in now}
    assert len(home.audit) > 10
    assert [row for row in home.audit if not row.items() <= by_id[row["id"]].items()] == []
    home.machine.run("audit", "verify", "--head", home.audit_head)


def test_an_outside_action_answers_as_it_did(home, upgraded):
    assert greetings(upgraded, home.tokens) == home.greetings

    assert home.greetings["plain"]["said"] == "hello\n"
    assert home.greetings["with neighbours"]["reached"] == ["open", "protected"]
    assert home.greetings["escalated"]["mandate"] == ["token", "agent", "outside_greet", "outside", "shell"]
    assert home.greetings["escalated too far"] == "forbidden"
    assert home.greetings["escalated onto a protected node"] == "approval_required"


@pytest.mark.parametrize("file", TASK_FILES)
def test_an_outside_duties_module_runs(home, upgraded, file):
    eventually((home.machine.home / file).exists)
