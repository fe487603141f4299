"""What is withdrawn while a caller waits holds for that very call."""

import pytest
from django.db import transaction

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Switches, Token
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.catalog.models import App, AppSecret, InstanceCommand
from stardust_mcp.fleet.models import Command
from tests.monitor.test_waiting_for_alarms import names, raise_alarm
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually
from tests.waiting.callers import publish, queue_command, reply_to, result_of, tool_call

WITHDRAWALS = {
    "disabled": lambda token: Token.objects.filter(pk=token.pk).update(enable=False),
    "reset": tokens.reset,
    "deleted": lambda token: Token.objects.filter(pk=token.pk).delete(),
    "grant-removed": lambda token: token.grants.all().delete(),
    "grant-lowered": lambda token: token.grants.update(level=Level.READ),
    "action-removed": lambda token: Token.objects.filter(pk=token.pk).update(actions="deploy"),
}


def finish_commands():
    Command.objects.update(status="done", message="the result")


@pytest.mark.parametrize("withdrawal", WITHDRAWALS)
def test_a_token_gets_no_result(callers, agent, withdrawal):
    sender = callers.park(agent.secret, "node_send_command", node_id="local", command="true")
    WITHDRAWALS[withdrawal](agent.token)
    finish_commands()

    result = result_of(sender)

    assert (list(result), result["error"]["kind"]) == (["error"], "forbidden")
    assert "What it had submitted was accepted" in result["error"]["message"]
    assert Entry.objects.get(action="node_send_command").outcome == "denied"


def test_nor_does_anyone_once_mcp_is_off(callers, agent):
    waiter = callers.park(agent.secret, "node_get_command", command_id=queue_command(agent))
    Switches.objects.update(enable_mcp=False)
    finish_commands()
    result = result_of(waiter)
    Switches.objects.update(enable_mcp=True)
    assert "switched off" in result["error"]["message"]


def test_a_list_shows_what_the_narrowed_grants_cover(callers, app):
    ledger = rows.app("ledger")
    agent = Agent(app, ledger)
    raise_alarm(app, "kept")
    waiter = callers.park(agent.secret, "monitor_alarm_list", keyword="disk")
    agent.token.grants.filter(resource_id=ledger.pk).delete()
    raise_alarm(ledger, "disk")
    assert names(result_of(waiter)) == []


def test_the_rest_of_a_batch_does_not_run(callers, agent, tmp_path):
    batch = [
        tool_call("node_get_command", 1, command_id=queue_command(agent), timeout=600),
        tool_call("remote_exec", 2, target="local", command=f"touch {tmp_path}/ran"),
    ]
    sender = callers.request("POST", "/mcp", agent.secret, batch)
    callers.wait_for_parked(1)
    WITHDRAWALS["disabled"](agent.token)
    finish_commands()

    assert [each["error"]["data"]["kind"] for each in reply_to(sender)[1]] == ["forbidden", "unauthorized"]
    assert not (tmp_path / "ran").exists()
    assert Entry.objects.get(action="remote_exec").outcome == "denied"


def test_nor_does_a_call_that_waits_in_a_thread_get_its_result(callers, agent, tmp_path):
    waiter = callers.send(agent.secret, "house_wait_for_file", folder=str(tmp_path))
    eventually((tmp_path / "begun").exists)
    WITHDRAWALS["disabled"](agent.token)
    (tmp_path / "go").touch()
    assert result_of(waiter)["error"]["kind"] == "forbidden"


def test_a_revoked_secret_gets_no_config_and_takes_no_command(callers, agent, app, program):
    polls = [callers.park_config_poll(program), callers.park_command_poll(program)]
    AppSecret.objects.all().delete()
    publish(agent, app)
    agent.invoke("app_send_command", app_id=app.pk, command="flush", timeout=0)

    assert [reply_to(each)[0] for each in polls] == [401, 401]
    assert InstanceCommand.objects.get().status == "ready"


def test_nor_does_a_disabled_app(callers, agent, app, program):
    poll = callers.park_config_poll(program)
    with transaction.atomic():
        publish(agent, app)
        App.objects.update(enable=False)
    assert reply_to(poll) == (401, {"detail": "The app checkout is disabled."})
