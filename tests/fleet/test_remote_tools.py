"""What the platform adds to the seven tools: scope, levels, approvals and the audit."""

import base64

import pytest

from stardust_mcp.access import approvals
from stardust_mcp.access.principal import for_operator
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.fleet.scoped import MAX_LISTED
from tests.fleet.crowd import crowd, set_health
from tests.support import rows
from tests.support.agent import Agent
from tests.support.queries import counted_queries


def test_a_token_sees_only_the_targets_in_its_scope(node):
    rows.local_node("db-1")
    agent = Agent(node)
    assert [target["name"] for target in agent.invoke("remote_status")["data"]["targets"]] == ["web-1"]
    assert agent.invoke("remote_panel", action="status")["data"]["totals"]["targets"] == 1


def test_a_node_outside_the_scope_answers_as_one_that_does_not_exist(node):
    hidden, agent = rows.local_node("db-1"), Agent(node, level="shell")
    outside = agent.refusal("remote_exec", target="db-1", command="true")
    assert hidden.label in Entry.objects.latest("pk").resources
    absent = agent.refusal("remote_exec", target="db-2", command="true")
    assert (outside.code, outside.message) == (-32003, f"no target matching 'db-1'. Targets: web-1 ({node.pk})")
    assert absent.error == outside.error | {"message": outside.message.replace("db-1", "db-2")}


def test_a_token_that_may_see_every_node_is_told_that_there_is_none(node):
    assert Agent.with_everything().refusal("remote_exec", target="db-2", command="true").kind == "not_found"


def test_a_part_of_a_name_is_enough_to_read_but_not_to_change(node):
    agent = Agent(node, level="shell")
    assert agent.invoke("remote_processes", target="EB", operation="list")["ok"]
    assert "exact id or name" in agent.refusal("remote_exec", target="EB", command="true").message
    for target in (" WEB-1 ", node.pk):
        assert agent.invoke("remote_exec", target=target, command="true")["data"]["target"] == str(node.pk)


def test_an_id_wins_over_a_name_that_looks_like_it(node):
    rows.local_node(str(node.pk))
    assert Agent.with_everything().invoke("remote_exec", target=node.pk, command="true")["data"]["channel"] == "ssh"


@pytest.mark.parametrize(
    ("action", "params", "level"),
    [
        ("remote_exec", {"command": "true"}, "shell"),
        ("remote_files", {"operation": "upload", "remotePath": "/nowhere/x", "content": ""}, "shell"),
        ("remote_files", {"operation": "download", "remotePath": "/nowhere/x"}, "shell"),
        ("remote_docker", {"operation": "stop", "container": "web"}, "operate"),
        ("remote_services", {"operation": "restart", "service": "web"}, "operate"),
        ("remote_processes", {"operation": "kill", "pid": 1}, "operate"),
    ],
)
def test_a_change_names_the_level_that_it_needs(node, action, params, level):
    agent = Agent(node, level=Level(Level[level.upper()] - 1).label)
    assert agent.refusal(action, target="web-1", **params).error["required_level"] == level


def test_a_read_grant_reads_only_under_the_readable_paths(node, logs, tmp_path):
    (logs / "app.log").write_text("fine")
    (tmp_path / "private").write_text("hidden")
    (logs / "link").symlink_to(tmp_path / "private")
    reader, shell = Agent(node), Agent(node, level="shell")

    def read(path):
        return {"target": "web-1", "operation": "read", "remotePath": str(path)}

    assert reader.invoke("remote_files", **read(logs / "app.log"))["data"]["content"] == "fine"
    for path in (tmp_path / "private", logs / "link", logs / "../private"):
        refusal = reader.refusal("remote_files", **read(path))
        assert (refusal.error["required_level"], "readable_paths" in refusal.message) == ("shell", True)
        assert shell.invoke("remote_files", **read(path))["data"]["content"] == "hidden"


def test_a_read_outside_them_waits_for_approval_like_any_shell_call(node, logs):
    node.approval = Level.SHELL
    node.save()
    agent, outside = Agent(node, level="shell"), {"target": "web-1", "operation": "list", "remotePath": "/etc"}
    assert agent.invoke("remote_files", **outside | {"remotePath": str(logs)})["ok"]
    held = agent.refusal("remote_files", **outside)
    approvals.decide(for_operator(Actor(ActorKind.USER, "admin")), held.error["approval_id"], approve=True)
    assert agent.invoke("remote_files", **outside)["data"]["entries"]


def test_nobody_is_asked_to_approve_an_upload_that_the_node_refuses(db):
    node = rows.local_node(allow_mutations=False, approval=Level.OPERATE)
    upload = {"target": "local", "operation": "upload", "remotePath": "/nowhere/x", "content": "x"}
    assert "allowMutations" in Agent(node, level="shell").refusal("remote_files", **upload).message
    assert not approvals.pending().exists()


def test_a_file_comes_back_byte_for_byte_and_stays_out_of_the_audit(node, tmp_path):
    agent, where = Agent(node, level="shell"), {"target": "web-1", "remotePath": str(tmp_path / "blob")}
    content = base64.b64encode(bytes(range(256)) * 3).decode()
    sent = agent.invoke("remote_files", operation="upload", content=content, encoding="base64", **where)
    assert agent.invoke("remote_files", operation="download", **where)["data"]["content"] == content
    for entry in Entry.objects.filter(action="remote_files"):
        assert content[:40] not in entry.arguments + entry.full_arguments + entry.output
        assert sent["data"]["sha256"] in entry.output


def test_local_path_is_refused(node, tmp_path):
    params = {"operation": "download", "remotePath": "/etc/passwd", "localPath": str(tmp_path / "copy")}
    assert "own disk" in Agent(node, level="shell").refusal("remote_files", target="web-1", **params).message
    assert not (tmp_path / "copy").exists()


def test_output_is_masked_in_the_reply_and_in_the_audit(node):
    result = Agent(node, level="shell").invoke("remote_exec", target="web-1", command="echo db://u:$((7*1111111))@h/x")
    assert result["data"]["stdout"] == Entry.objects.get(action="remote_exec").output == "db://u:[MASKED]@h/x\n"


def test_the_servers_longest_time_out_binds_remote_exec(node, settings):
    settings.STARDUST_MAX_TIMEOUT = 60
    refusal = Agent(node, level="shell").refusal("remote_exec", target="web-1", command="true", timeoutMs=61000)
    assert "STARDUST_MAX_TIMEOUT" in refusal.message


def test_a_disabled_node_is_listed_but_never_reached(db):
    agent = Agent(rows.local_node(enable=False), level="shell")
    (target,) = agent.invoke("remote_status", refresh=True)["data"]["targets"]
    assert (target["status"], target["error"], target["lastProbeAt"]) == ("unknown", "It is disabled.", None)
    assert "disabled" in agent.refusal("remote_exec", target="local", command="true").message


def test_the_status_of_a_large_fleet_lists_failures_first_and_counts_all(db):
    set_health(crowd(3 * MAX_LISTED)[-1], status="offline", error="No route.")
    agent = Agent.with_everything()
    with counted_queries() as queries:
        result = agent.invoke("remote_status")
    data = result["data"]
    assert len(queries) <= 10
    assert (len(data["targets"]), data["targets"][0]["error"]) == (MAX_LISTED, "No route.")
    assert (data["totals"]["online"], data["totals"]["dockerRunning"]) == (299, 598)
    assert f"only {MAX_LISTED} are listed" in result["summary"]
    assert "Name a target" in agent.refusal("remote_status", refresh=True).message


def test_an_exec_takes_a_handful_of_queries(node):
    agent = Agent(node, level="shell")
    with counted_queries() as queries:
        assert agent.invoke("remote_exec", target="web-1", command="true")["ok"]
    assert len(queries) <= 10


@pytest.mark.parametrize("name", ["a;touch {}", "$(touch {})", "-H", "--help", "a\ntouch {}"])
def test_a_typed_action_never_runs_a_second_command(node, engine, logs, name):
    agent, name = Agent(node, level="operate"), name.format(logs / "ran")
    calls = [
        ("remote_services", {"target": "web-1", "operation": "restart", "service": name}),
        ("remote_services", {"target": "web-1", "operation": "status", "services": [name]}),
        ("remote_docker", {"target": "web-1", "operation": "logs", "container": name}),
        ("remote_files", {"target": "web-1", "operation": "read", "remotePath": name}),
        ("node_logs", {"node_id": "web-1", "unit": name}),
        ("node_logs", {"node_id": "web-1", "container": name}),
        ("node_logs", {"node_id": "web-1", "path": name}),
        ("node_diagnose", {"node_id": "web-1", "path": name}),
    ]
    assert {agent.refusal(action, **params).kind for action, params in calls} == {"invalid_params"}
    assert agent.refusal("node_logs", node_id="web-1", path=f"{logs}/{name}").kind == "failed"
    assert (list(logs.iterdir()), engine.requests) == ([], [])
