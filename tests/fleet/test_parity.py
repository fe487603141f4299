"""The same calls through the standalone server and through the platform give the same data and the same refusals."""

import json
import re
import subprocess

import pytest

from tests.protocol.hosts import request, tool_call
from tests.standalone.pipes import SERVER, Program, data_of
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import free_port
from tests.support.sshd import NO_SSH_CONFIG

# What the clock decides, and where each side keeps its panel.
VARYING = {
    "durationMs",
    "generatedAt",
    "lastProbeAt",
    "staleMs",
    "latencyMs",
    "uptimeSec",
    "elapsed",
    "stateFile",
    "url",
}


@pytest.fixture
def both(node, box, tmp_path):
    """Sends a request to each side, and returns both results."""
    closed = rows.ssh_node(box, "web-2", allow_mutations=False)
    dead = rows.ssh_node(box, "zz-dead", port=free_port())
    (tmp_path / "known_hosts").write_text(f"[127.0.0.1]:{box.port} {box.host_key}\n")
    flags = [*NO_SSH_CONFIG, "-o", f"UserKnownHostsFile={tmp_path}/known_hosts"]
    targets = [
        {"id": each.pk, "allowMutations": each.allow_mutations}
        | {key: getattr(each, key) for key in ("name", "host", "port", "user", "tags")}
        for each in (node, closed, dead)
    ]
    config = {
        "probeOnStart": False,
        "targets": targets,
        "ssh": {"identityFile": box.identity_file, "commonFlags": flags},
    }
    agent = Agent(node.project, level="shell", tools="remote")
    with Program(SERVER, {"DSH_WSX_CONFIG": json.dumps(config), "HOME": str(tmp_path)}) as program:
        yield lambda message: (program.ask(message)["result"], agent.post(message).json()["result"])


def steady(value):
    if isinstance(value, dict):
        return {key: steady(item) for key, item in value.items() if key not in VARYING}
    return [steady(item) for item in value] if isinstance(value, list) else value


def comparable(result):
    summary, data = (block["text"] for block in result["content"])
    return result["isError"], re.sub(r"\d+ ms", "… ms", summary), steady(data_of(data))


def test_both_offer_the_same_tools_and_parameters(both):
    stdio, platform = (
        {tool["name"]: set(tool["inputSchema"]["properties"]) for tool in result["tools"]}
        for result in both(request("tools/list"))
    )
    stdio["remote_files"] |= {"content", "encoding", "literalMask"}
    assert (len(stdio), stdio) == (7, platform)


def test_both_give_the_same_data(both, engine, units, logs):
    (logs / "a b.log").write_bytes(b"caf\xc3\xa9 \xe5\0\n")
    engine.logs["web"] = [(1, "out\n"), (2, "err\n")]
    calls = [
        ("remote_exec", {"command": "echo out; echo err >&2; exit 3"}),
        ("remote_exec", {"command": "seq 9999", "maxBytes": "1"}),
        ("remote_files", {"operation": "list", "remotePath": str(logs)}),
        ("remote_files", {"operation": "read", "remotePath": str(logs / "a b.log")}),
        ("remote_files", {"operation": "read", "remotePath": "/etc/os-release", "maxBytes": 9}),
        ("remote_docker", {"operation": "ps"}),
        ("remote_docker", {"operation": "logs", "container": "web"}),
        ("remote_docker", {"operation": "restart", "container": "web"}),
        ("remote_services", {"operation": "status", "services": ["web", "mail", "none"]}),
        ("remote_services", {"operation": "reload", "service": "web"}),
    ]
    for tool, arguments in calls:
        stdio, platform = map(comparable, both(tool_call(tool, target="web-1", **arguments)))
        assert stdio == platform
        assert "error" not in stdio[2], stdio


def test_both_find_and_signal_a_process_alike(both, tmp_path):
    with subprocess.Popen([str(tmp_path), "600"], executable="sleep") as sleeper:
        try:
            listed = both(tool_call("remote_processes", target="web-1", operation="list", filter=f"{tmp_path} 600"))
            signal = {"operation": "kill", "pid": sleeper.pid, "signal": "CONT", "confirm": True}
            stdio, platform = map(comparable, both(tool_call("remote_processes", target="web-1", **signal)))
        finally:
            sleeper.kill()
    assert [[row["pid"] for row in comparable(result)[2]["processes"]] for result in listed] == [[sleeper.pid]] * 2
    assert (stdio, stdio[2]["killed"]) == (platform, False)


def test_both_report_the_same_status(both, engine):
    stdio, platform = (comparable(result)[2] for result in both(tool_call("remote_status", refresh=True)))
    for data in (stdio, platform):
        data["targets"] = {target["name"]: target | {"metrics": set(target["metrics"])} for target in data["targets"]}
    assert stdio == platform
    assert (stdio["totals"]["online"], stdio["totals"]["offline"], stdio["totals"]["dockerRunning"]) == (2, 1, 2)
    stdio, platform = (comparable(result)[2] for result in both(tool_call("remote_panel", action="status")))
    assert stdio == platform


def test_both_refuse_alike(both, engine):
    calls = [
        ("remote_exec", {"target": "web-1"}),
        ("remote_exec", {"target": "web-1", "command": " "}),
        ("remote_exec", {"target": " ", "command": "true"}),
        ("remote_exec", {"target": "web-1", "command": "true", "timeoutMs": "soon"}),
        ("remote_exec", {"target": "zz-dead", "command": "true"}),
        ("remote_docker", {"target": "web", "operation": "ps"}),
        ("remote_docker", {"target": "web-1", "operation": "remove", "container": "web"}),
        ("remote_docker", {"target": "web-1", "operation": "stop", "container": "-f"}),
        ("remote_docker", {"target": "web-1", "operation": "stop", "container": "none"}),
        ("remote_docker", {"target": "web-2", "operation": "stop", "container": "web"}),
        ("remote_services", {"target": "web-1", "operation": "stop", "service": "a;id"}),
        ("remote_services", {"target": "web-2", "operation": "stop", "service": "web"}),
        ("remote_files", {"target": "web-1", "operation": "read", "remotePath": "relative"}),
        ("remote_files", {"target": "web-1", "operation": "list", "remotePath": "/no/such/folder"}),
        ("remote_files", {"target": "web-2", "operation": "upload", "remotePath": "/no/such/file"}),
        ("remote_processes", {"target": "web-1", "operation": "kill", "pid": 1, "confirm": True}),
        ("remote_processes", {"target": "web-1", "operation": "kill", "pid": 2**31 - 1}),
        ("remote_processes", {"target": "web-2", "operation": "kill", "pid": 2**31 - 1, "confirm": True}),
        ("remote_panel", {"action": "open"}),
    ]
    for tool, arguments in calls:
        stdio, platform = map(comparable, both(tool_call(tool, **arguments)))
        assert stdio == platform
        assert stdio[0], stdio


def test_an_unknown_target_has_the_same_words_but_is_forbidden_on_the_platform(both):
    stdio, platform = map(comparable, both(tool_call("remote_exec", target="db", command="true")))
    assert stdio[:2] == platform[:2]
    assert (stdio[2]["error"]["kind"], platform[2]["error"]["kind"]) == ("invalid_params", "forbidden")
