"""Each kind of wait is parked, and a change that another process makes ends it."""

from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import InstanceCommand
from stardust_mcp.core.wakeups import triggers
from stardust_mcp.fleet.models import Command
from stardust_mcp.releases.models import DeploySet, Pipeline
from stardust_mcp.remote.output import KILLED
from tests.monitor.test_waiting_for_alarms import names, raise_alarm
from tests.runbooks.writing import approve
from tests.support.agent import Agent
from tests.waiting.callers import cancel_command, publish, queue_command, reply_to, result_of

STEP = {"action": "config_set", "params": {"app_id": "checkout", "configs": {"A": "b"}}}


def test_a_published_config(callers, agent, app, program):
    poll = callers.park_config_poll(program)
    publish(agent, app)
    response = poll.getresponse()
    assert (response.status, response.read()) == (200, b'{"version":1,"configs":{"GREETING":"hello"}}')
    assert (response.headers["Cache-Control"], response.headers["X-Content-Type-Options"]) == ("no-store", "nosniff")


def test_an_apps_command_and_its_reply(callers, agent, app, program):
    poll, other_poll = callers.park_command_poll(program), callers.park_command_poll(program, "b")
    sender = callers.send(agent.secret, "app_send_command", app_id=app.pk, client_id="a", command="flush", timeout=600)
    (order,) = reply_to(poll)[1]["commands"]
    callers.wait_for_parked(2)
    follower = callers.park(agent.secret, "app_get_command", command_id=order["id"])

    assert program.post(f"commands/{order['id']}/reply", reply="flushed").status_code < 300

    assert [result_of(each)["reply"] for each in (sender, follower)] == ["flushed"] * 2
    assert callers.count() == 1
    other_poll.close()


def test_a_queued_command(callers, agent):
    sender = callers.park(agent.secret, "node_send_command", node_id="local", command="true")
    command_id = Command.objects.get().pk
    follower = callers.park(agent.secret, "node_get_command", command_id=command_id)
    cancel_command(agent, command_id)
    assert [result_of(each)["status"] for each in (sender, follower)] == ["cancelled"] * 2


def test_the_report_of_a_kill(callers, agent):
    command_id = queue_command(agent)
    Command.objects.update(status="running")
    canceller = callers.park(agent.secret, "node_cancel_command", command_id=command_id)
    Command.objects.update(message=f"{KILLED}.")
    assert result_of(canceller)["killed"]


@pytest.mark.parametrize(
    ("submit", "params", "key", "follow", "cancel"),
    [
        ("deploy_compile", {"deploy_id": "checkout"}, "job_id", "job_get", "job_cancel"),
        ("pipeline_trigger", {"pipeline_id": "main"}, "run_id", "pipeline_get_run", "pipeline_cancel"),
        ("plan_submit", {"title": "Greet", "steps": [STEP]}, "plan_id", "plan_get", "plan_cancel"),
    ],
    ids=["job", "pipeline", "plan"],
)
def test_a_job(callers, agent, app, node, submit, params, key, follow, cancel):
    deploy = DeploySet.objects.create(name="checkout", app=app, repository="/dev/null/git", build_node=node)
    Pipeline.objects.create(name="main", deploy=deploy)
    submitter = callers.park(agent.secret, submit, **params)
    job = {key: agent.invoke(submit, **params, timeout=0)[key]}
    follower = callers.park(agent.secret, follow, **job)
    agent.invoke(cancel, **job, timeout=0)
    assert [result_of(each)["status"].lower() for each in (submitter, follower)] == ["cancelled"] * 2


def test_the_manuals_example(callers, agent, app, node):
    DeploySet.objects.create(name="checkout", app=app, repository="/dev/null/git", build_node=node)
    job_id = agent.invoke("deploy_compile", deploy_id="checkout", timeout=0)["job_id"]
    follower = callers.park(agent.secret, "shop_job_status", job_id=job_id)
    agent.invoke("job_cancel", job_id=job_id, timeout=0)
    assert result_of(follower) == {"status": "cancelled"}


@pytest.fixture
def held(node):
    agent = Agent(node, level="shell", approval=Level.SHELL)
    return agent, agent.refusal("node_send_command", node_id="local", command="true")


def test_an_approval(callers, held):
    agent, call = held
    waiter = callers.park(agent.secret, "approval_get", approval_id=call.error["approval_id"])
    approve(call)
    assert result_of(waiter)["status"] == "approved"


def test_an_expiry_that_nobody_writes(callers, held, agent, app, program):
    program.poll()
    (sent,) = agent.invoke("app_send_command", app_id=app.pk, command="flush", timeout=0)["instances"]
    for model in (Approval, InstanceCommand):
        model.objects.update(expire_time=timezone.now() + timedelta(seconds=0.4))
    waiters = [
        callers.send(held[0].secret, "approval_get", approval_id=held[1].error["approval_id"], timeout=600),
        callers.send(agent.secret, "app_get_command", command_id=sent["command_id"], timeout=600),
    ]
    assert [result_of(each)["status"] for each in waiters] == ["expired"] * 2


def test_an_alarm_that_matches_and_no_other(callers, agent, app):
    waiter = callers.park(agent.secret, "monitor_alarm_list", after_id=0, keyword="disk")
    other = callers.park(agent.secret, "monitor_alarm_list", after_id=0)
    raise_alarm(app, "memory")
    assert names(result_of(other)) == ["memory"]
    callers.wait_for_parked(1)
    raise_alarm(app, "disk")
    assert names(result_of(waiter)) == ["disk"]


@pytest.mark.skipif(connection.vendor != "sqlite", reason="only SQLite keeps topics in a table")
def test_a_change_in_a_burst_that_outruns_the_listener(callers, agent):
    awaited, noisy = queue_command(agent), queue_command(agent)
    waiter = callers.park(agent.secret, "node_get_command", command_id=awaited)
    with transaction.atomic(), connection.cursor() as cursor:
        Command.objects.filter(pk=awaited).update(status="cancelled")
        burst = [(str(number), noisy) for number in range(triggers.KEPT_ROWS + 1)]
        cursor.executemany(f"UPDATE {Command._meta.db_table} SET message = %s WHERE id = %s", burst)
    assert result_of(waiter)["status"] == "cancelled"
