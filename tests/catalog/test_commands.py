from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog import commands, installs
from stardust_mcp.catalog.models import InstanceCommand
from stardust_mcp.catalog.tasks import expire_instances
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.protocol.failures import Busy, Failed
from tests.catalog.apps import Program
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def agent(app):
    return Agent(app, level="operate")


@pytest.fixture
def send(app, agent, program):
    """Sends as the agent. The instance "a" polls."""
    program.poll()
    auth = AuthContext(
        Actor(ActorKind.TOKEN, agent.token.name, agent.token.pk), "app_send_command", "app", Level.OPERATE
    )
    return lambda command="flush", **options: commands.send(auth, app, command, expire=60, **options)


def followed(agent, command):
    return agent.invoke("app_get_command", command_id=command.pk)


def let_expire():
    InstanceCommand.objects.update(expire_time=timezone.now() - timedelta(seconds=1))


def test_a_command_is_fetched_once_and_its_reply_reaches_the_sender(send, program, agent):
    (command,) = send(args="all; $(id)")
    assert followed(agent, command)["status"] == "ready"

    assert [(each["id"], each["command"], each["args"]) for each in program.poll()] == [
        (command.pk, "flush", "all; $(id)")
    ]
    assert (program.poll(), followed(agent, command)["status"]) == ([], "running")
    assert program.post(f"commands/{command.pk}/reply", status="error", reply=" no cache\n").status_code == 204

    result = agent.result("invoke_action", action_name="app_get_command", params={"command_id": command.pk})
    assert (result["isError"], result["structuredContent"]["reply"]) == (True, " no cache\n")


def test_a_command_goes_to_all_that_poll_or_to_the_one_named(send, program):
    program.poll("b")
    program.post("instances/heartbeat", client="does-not-poll")

    assert [each.client for each in send()] == ["a", "b"]
    assert [each.client for each in send(client="b")] == ["b"]
    with pytest.raises(Failed, match="'does-not-poll' of checkout does not poll"):
        send(client="does-not-poll")


def test_another_app_neither_fetches_nor_answers_it(send, program):
    other = Program(rows.app("billing"))
    (command,) = send()

    assert other.poll("a") == []
    program.poll()
    assert other.post(f"commands/{command.pk}/reply").status_code == 404


def test_a_second_reply_does_not_replace_the_first(send, program, agent):
    (command,) = send()
    program.poll()
    program.post(f"commands/{command.pk}/reply", reply="first")

    assert program.post(f"commands/{command.pk}/reply", reply="second").status_code == 409
    assert followed(agent, command)["reply"] == "first"


def test_it_is_not_delivered_once_its_sender_has_lost_the_right(send, program, agent):
    (command,) = send()
    agent.token.grants.update(level=Level.READ)

    assert program.poll() == []
    assert followed(agent, command)["status"] == "cancelled"


def test_it_is_not_delivered_once_a_node_of_the_app_needs_approval(app, send, program, agent):
    node = rows.local_node()
    installs.report(installs.Install(id=1, app=app, node=node, client="installed"), running=True, healthy=True)
    (command,) = send()
    node.approval = Level.OPERATE
    node.save()

    assert program.poll() == []
    assert "approval" in followed(agent, command)["message"]


def test_an_expired_command_is_never_delivered(send, program, agent):
    (command,) = send()
    let_expire()

    assert (program.poll(), followed(agent, command)["status"]) == ([], "expired")


def test_one_fetched_but_not_answered_is_unknown_until_a_late_reply(send, program, agent):
    (command,) = send()
    program.poll()
    let_expire()
    expire_instances()
    assert InstanceCommand.objects.get().status == "unknown"

    program.post(f"commands/{command.pk}/reply", reply="late")

    assert followed(agent, command)["status"] == "done"


def test_a_reply_is_masked_before_it_is_cut_and_may_hold_anything(app, send, program, agent, settings):
    settings.STARDUST_OUTPUT_BYTES = 1024
    agent.invoke("config_set", app_id=app.pk, configs={"API_KEY": "0123456789-abcdefghij"})
    (command,) = send()
    program.poll()

    program.post(f"commands/{command.pk}/reply", reply="\0\ud800" + "x" * 1005 + "0123456789-abcdefghij" + "é" * 50)

    assert followed(agent, command)["reply"] == (
        "\ufffd\ufffd" + "x" * 1005 + "[MASKED]éé\n[cut at 1024 of 1119 bytes (STARDUST_OUTPUT_BYTES)]"
    )


def test_unfinished_commands_are_capped_by_the_call(send, program, settings):
    settings.STARDUST_MAX_OPEN_COMMANDS = 2
    program.poll("b")
    send()
    send()

    with pytest.raises(Busy, match="STARDUST_MAX_OPEN_COMMANDS"):
        send()


def test_concurrent_polls_share_out_each_command_once(server, send, program):
    sent = [send(f"command-{number}")[0].pk for number in range(12)]

    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: program.call(server, "commands/poll", {"client": "a"})[1], range(6)))

    assert sorted(command["id"] for reply in replies for command in reply["commands"]) == sent
