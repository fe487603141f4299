"""A cancelled command is called killed only once its node has looked."""

import os
import signal
from datetime import timedelta

import pytest
from django.db.models import F

from stardust_mcp.audit.models import Entry
from stardust_mcp.dispatch.work import audit_ends
from stardust_mcp.fleet import delivery
from stardust_mcp.fleet.models import Command
from stardust_mcp.remote.connector import Completed
from tests.support import rows
from tests.support.agent import Agent
from tests.support.processes import alive
from tests.support.programs import eventually
from tests.support.server import Process


@pytest.mark.slow
def test_the_answer_says_what_the_node_saw(db):
    node = rows.local_node()
    agent = Agent(node, level="shell")

    def cancel(command):
        sent = {
            "command_id": agent.invoke("node_send_command", node_id=node.pk, command=command, timeout=0)["command_id"]
        }
        pid = int(eventually(lambda: agent.invoke("node_get_command", **sent)["reply"]))
        return agent.invoke("node_cancel_command", timeout=60, **sent), pid

    with Process("worker", STARDUST_LEASE_SECONDS=4):
        answer, pid = cancel("timeout 60 sh -c 'echo $$; exec sleep 60'; true")
        assert (answer["cancelled"], answer["killed"], alive(pid)) == (True, True, False)
        answer, pid = cancel("(setsid sleep 60 & echo $!); sleep 60")
        os.kill(pid, signal.SIGKILL)
        assert (answer["killed"], f"Still running: {pid} (sleep)" in answer["message"]) == (False, True)


def test_without_a_worker_the_kill_is_not_claimed(db):
    node = rows.local_node()
    agent = Agent(node, level="shell")
    sent = agent.invoke("node_send_command", node_id=node.pk, command="true", timeout=0)
    Command.objects.update(status="running")
    answer = agent.invoke("node_cancel_command", command_id=sent["command_id"], timeout=0)
    assert (answer["killed"], "may still be running" in answer["message"]) == (False, True)


def test_the_audit_learns_what_the_node_saw_after_the_end_was_recorded(db):
    node = rows.local_node()
    agent = Agent(node, level="shell")
    sent = agent.invoke("node_send_command", node_id=node.pk, command="true", timeout=0)
    Command.objects.update(status="running")
    agent.invoke("node_cancel_command", command_id=sent["command_id"], timeout=0)
    Command.objects.update(finished_time=F("finished_time") - timedelta(seconds=5))
    audit_ends(Command)

    delivery._report_to_canceller(Command.objects.get(), Completed(cancelled=True, survivors=("7 (sleep)",)))
    audit_ends(Command)

    first, second = Entry.objects.filter(kind="end").order_by("pk")
    assert "not confirmed" in first.error and "Still running: 7 (sleep)" in second.error
