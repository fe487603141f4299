"""What becomes of accepted work when the database fails at one chosen moment, or its token is reset."""

import itertools
import threading
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from stardust_mcp.access import tokens
from stardust_mcp.audit.models import Entry
from stardust_mcp.catalog.models import App, Instance
from stardust_mcp.configs import published
from stardust_mcp.core import outages
from stardust_mcp.dispatch import waits
from stardust_mcp.fleet import delivery
from stardust_mcp.fleet.models import Command, Node
from stardust_mcp.worker.pool import LeasedTaskPool
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually
from tests.support.shop import Shop


@pytest.fixture
def node(db, monkeypatch):
    monkeypatch.setattr(outages, "PAUSE", 0)
    outages.stop_waiting.clear()  # an earlier test's worker has set it
    return rows.local_node()


@pytest.fixture
def agent(node):
    return Agent.with_everything()


def send(agent, command="true"):
    return agent.invoke("node_send_command", node_id="local", command=command, timeout=0)


def fail(*_):
    raise OperationalError("the server closed the connection")


def test_a_call_that_loses_the_database_still_names_its_work(node, agent, monkeypatch, tmp_path):
    monkeypatch.setattr(waits, "wait_for", fail)
    with Shop(tmp_path, [node]) as shop:
        command, job = send(agent), agent.invoke("deploy_compile", deploy_id="checkout")
    assert (command["command_id"], job["job_id"]) == (Command.objects.get().pk, shop.app.jobs.get().pk)
    assert "database failed" in command["message"]
    assert "Do not send it again: follow it with node_get_command" in command["message"]
    assert "Do not send it again: follow it with job_get" in job["message"]
    assert [each.outcome for each in Entry.objects.filter(kind="call")] == ["ok", "ok"]


def test_a_result_that_is_too_large_still_names_its_work(agent, settings):
    settings.STARDUST_MAX_REPLY_BYTES = 100
    answer = send(agent)
    assert (answer["command_id"], "STARDUST_MAX_REPLY_BYTES" in answer["message"]) == (Command.objects.get().pk, True)


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("failing_write", [0, 1], ids=["running", "result"])
def test_a_command_runs_once_and_keeps_its_result_whichever_write_fails(agent, tmp_path, failing_write, committed):
    send(agent, f"echo >>{tmp_path}/runs")
    writes = itertools.count()

    def fail_once(execute, sql, *rest):
        if sql.startswith("UPDATE") and next(writes) == failing_write:
            if committed:
                execute(sql, *rest)
            fail()
        return execute(sql, *rest)

    with connection.execute_wrapper(fail_once):
        while ready := Command.objects.filter(status="ready").first():
            delivery.deliver(ready, threading.Event())
    assert (Command.objects.get().status, (tmp_path / "runs").read_text()) == ("done", "\n")


def test_a_job_waits_for_the_database_in_a_prepared_read_too(node):
    app = App.objects.create(name="checkout", project=node.project)
    failures = [OperationalError("the server closed the connection")]

    def fail_once(execute, *statement):
        if failures:
            raise failures.pop()
        return execute(*statement)

    with outages.retrying_reads(), connection.execute_wrapper(fail_once):
        assert (published.environment(app).version, failures) == (0, [])


def test_a_repeated_write_starts_from_the_row_as_it_was(node):
    failures = [OperationalError("database or disk is full")]

    def rename(row):
        row.name += "-renamed"
        if failures:
            raise failures.pop()
        row.save()

    outages.retrying(rename, node)
    assert Node.objects.get().name == "local-renamed"


def test_after_an_outage_a_lapsed_lease_is_left_to_its_holder_for_a_while(agent, settings):
    send(agent)
    Command.objects.update(status="running", lease_holder="another", lease_until=timezone.now() - timedelta(hours=1))
    pool = LeasedTaskPool()

    def status_after_looking():
        pool.take(Command.objects.all(), delivery.give_up, limit=1)
        eventually(lambda: pool.idle)
        return Command.objects.get().status

    pool.note_outage()
    assert status_after_looking() == "running"
    settings.STARDUST_LEASE_SECONDS = 0
    assert status_after_looking() == "unknown"
    pool.close()


def test_resetting_a_token_cancels_what_it_has_queued(node, agent, tmp_path, request):
    other = Agent.with_everything()
    with Shop(tmp_path, [node]) as shop:
        soon = timezone.now() + timedelta(minutes=5)
        Instance.objects.create(app=shop.app, client="one", polls_until=soon, expire_time=soon)
        command, kept = send(agent, f"touch {tmp_path}/ran"), send(other)
        (polled,) = agent.invoke("app_send_command", app_id="checkout", command="flush", timeout=0)["instances"]
        job = agent.invoke("deploy_compile", deploy_id="checkout")
        agent.secret = tokens.reset(agent.token)
        request.getfixturevalue("worker")

        ends = [
            agent.invoke("node_get_command", command_id=command["command_id"], timeout=10),
            agent.invoke("app_get_command", command_id=polled["command_id"]),
            agent.invoke("job_get", job_id=job["job_id"], timeout=60),
        ]
        assert [(each["status"], "reset its token" in each["message"]) for each in ends] == [("cancelled", True)] * 3
        assert other.invoke("node_get_command", command_id=kept["command_id"], timeout=60)["status"] == "done"
    assert not (tmp_path / "ran").exists()
