"""What a call leaves in the audit."""

import csv
import json
from contextlib import closing
from datetime import timedelta

import pytest
from django.db import OperationalError
from django.db.models import F

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Switches, Token, Usage
from stardust_mcp.audit import attempts, chain, export, spool, writer
from stardust_mcp.audit.models import Entry, FailedAttempts
from stardust_mcp.fleet.models import Command
from stardust_mcp.sdk import Level, schema
from tests.support import load, rows
from tests.support.agent import Agent
from tests.support.programs import eventually


def calls():
    return Entry.objects.filter(kind="call").order_by("pk")


@pytest.fixture
def node(db):
    return rows.local_node()


@pytest.fixture
def refusing_database(monkeypatch, own_spool):
    def refuse(_record):
        raise OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(writer, "store", refuse)
        yield patch


def test_a_row_says_who_did_what_from_where(node):
    agent = Agent(node, name="night-shift")
    agent.rpc("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "cursor"}})
    call = {"name": "get_resource", "arguments": {"resource_type": "node", "resource_id": node.pk}}
    agent.rpc("tools/call", call, headers={"User-Agent": "node/22"}, REMOTE_ADDR="192.0.2.7")
    Token.objects.all().delete()

    entry = calls().get()
    assert (entry.actor_name, entry.tool, entry.outcome) == ("night-shift", "get_resource", "ok")
    assert (entry.caller_ip, entry.user_agent, entry.client_name) == ("192.0.2.7", "node/22", "cursor")
    assert (json.loads(entry.arguments), entry.resources.split()) == (call["arguments"], [node.label])


def test_a_token_counts_its_calls_and_keeps_the_last_address(node):
    agent = Agent(node)
    for _ in range(3):
        agent.rpc("tools/call", {"name": "list_actions"}, REMOTE_ADDR="192.0.2.7")
    usage = Usage.objects.get()
    assert (usage.call_count, usage.last_ip, usage.last_time > agent.token.create_time) == (3, "192.0.2.7", True)


def test_a_call_after_its_grant_was_removed_is_recorded_as_denied(node):
    agent = Agent(node, level="shell")
    agent.token.grants.all().delete()
    agent.refusal("node_send_command", node_id=node.pk, command="id")
    entry = calls().get()
    assert (entry.action, entry.outcome, entry.resources.split()) == ("node_send_command", "denied", [node.label])


@pytest.mark.parametrize(
    "params",
    [
        {"name": "no_such_tool"},
        {"name": "invoke_action", "arguments": {"action_name": "no_such_action"}},
        {"name": "invoke_action", "arguments": {"action_name": "node_search", "params": {"keyword": []}}},
        {"name": "get_resource", "arguments": 7},
        {"name": 7},
    ],
)
def test_a_malformed_call_has_one_row_too(node, params):
    Agent(node).rpc("tools/call", params)
    assert calls().get().outcome == "invalid"


def test_arguments_are_masked_and_then_cut_and_a_change_keeps_them_whole(node):
    agent = Agent(node, level="shell")
    for padding in range(1860, 1930, 5):  # so that the cut falls inside the password
        command = f"{'#' * padding} postgres://u:hunter2hunter2@db/x {'y' * 500} end"
        agent.invoke("node_send_command", node_id=node.pk, command=command, timeout=0)
        entry = calls().last()
        assert len(entry.arguments) == 2000
        assert "hun" not in entry.arguments
        assert json.loads(entry.full_arguments)["params"]["command"] == command.replace("hunter2hunter2", "[MASKED]")


def test_the_arguments_of_a_refused_change_end_at_64_kib(node):
    Agent(node).refusal("node_send_command", node_id=node.pk, command="é" * 60000, timeout=0)
    assert 65535 <= len(calls().get().full_arguments.encode()) <= 65536


def test_a_change_is_recorded_before_it_runs_and_completed_after(node, add_action):
    def change(_call):
        return {"seen": calls().get().outcome, "stdout": f"first {'x' * 9000} last", "exit_code": 0}

    add_action(change, level=Level.OPERATE, input_schema=schema.params())
    assert Agent(node, level="operate").invoke("change")["seen"] == "unknown"
    entry = calls().get()
    assert (entry.outcome, entry.exit_code, entry.output[:5], entry.output[-4:]) == ("ok", 0, "first", "last")
    assert len(entry.output) < 4100


@pytest.mark.slow
def test_a_call_whose_agent_hangs_up_is_recorded_to_its_end(node, server):
    secret = Agent(node, level="shell").secret
    with closing(load.send(server, secret, "node_send_command", node_id=node.pk, command="id", timeout=2)):
        eventually(calls().exists)
    server.settle()
    assert calls().get().outcome == "ok"


def test_a_refused_write_fails_no_call_and_is_replayed_once(node, request):
    agent = Agent(node, level="shell")
    database = request.getfixturevalue("refusing_database")
    assert agent.invoke("node_send_command", node_id=node.pk, command="id", timeout=0)["status"] == "ready"
    files = {path: path.read_bytes() for path in spool.waiting()}
    database.undo()

    writer.replay_spool()
    for path, content in files.items():  # as if the process had died before it removed them
        path.write_bytes(content)
    writer.replay_spool()
    assert (len(files), calls().get().outcome, spool.waiting()) == (2, "ok", [])
    assert chain.verify().unsealed == Entry.objects.count()


def test_a_strict_server_changes_nothing_that_it_cannot_record(node, settings, request):
    settings.STARDUST_AUDIT_STRICT = True
    agent = Agent(node, level="shell")
    request.getfixturevalue("refusing_database")
    assert "STARDUST_AUDIT_STRICT" in agent.refusal("node_send_command", node_id=node.pk, command="id").message
    assert not Command.objects.exists()
    assert agent.invoke("node_search", keyword="")["total"] == 1


def test_get_audit_log_shows_the_tokens_own_calls_newest_first(node):
    agent, other = Agent(node), Agent(node)
    other.invoke("node_search", keyword="theirs")
    agent.invoke("node_search", keyword="ours")
    agent.refusal("node_send_command", node_id=node.pk, command="id")
    assert [row["action"] for row in agent.invoke("get_audit_log")["records"]] == ["node_send_command", "node_search"]
    assert [row["outcome"] for row in agent.invoke("get_audit_log", success=False)["records"]] == ["denied"]
    assert agent.invoke("get_audit_log", key="THEIRS")["total"] == 0


def test_changes_to_tokens_grants_and_switches_are_recorded(node):
    agent = Agent(node)
    tokens.reset(agent.token)
    tokens.set_enabled(agent.token, False)
    agent.token.grants.get().delete()
    Switches(pk=1, enable_mcp=False).save()
    changes = Entry.objects.filter(kind="change").order_by("pk")
    expected = "switches_change token_create grant_create token_reset token_change grant_delete switches_change"
    assert [entry.action for entry in changes] == expected.split()
    assert json.loads(changes.last().arguments) == {"enable_mcp": {"from": True, "to": False}}


def test_a_flood_of_failed_authentications_makes_few_rows(node):
    agent = Agent(node)
    agent.secret = "sdmcp_wrong"
    for number in range(60):
        assert agent.rpc("ping", REMOTE_ADDR=f"192.0.2.{number}").status_code == 401
    FailedAttempts.objects.update(minute=F("minute") - timedelta(hours=1))
    attempts.record_past_minutes()
    entries = Entry.objects.filter(kind="authentication")
    assert sum(json.loads(entry.arguments)["attempts"] for entry in entries) == 60
    assert len(entries) <= 2 * (attempts.MAX_SOURCES_A_MINUTE + 1)  # the flood may span two minutes


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", 'a",=1,"b'])
def test_an_exported_cell_stays_text_in_a_spreadsheet(node, text):
    Agent(node).rpc("tools/call", {"name": text})
    (row,) = csv.DictReader(export.csv_lines(calls()))
    assert row["tool"] == (text if text.startswith("a") else f"'{text}")
    assert json.loads(next(export.jsonl_lines(calls())))["tool"] == text
