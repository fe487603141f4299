"""The server as a program: one-shot runs, its config, and what it imports."""

import json
import re
import sysconfig
from pathlib import Path

import pytest

from tests.protocol.hosts import request, tool_call
from tests.standalone.pipes import Program, data_of, status

TOOLS = [f"remote_{name}" for name in ("status", "exec", "files", "docker", "services", "processes", "panel")]
WSL = {"config": {"targets": [{"kind": "wsl", "distro": "Ubuntu-24.04", "channel": "wsl", "user": "root"}]}}


def local(id, **settings):
    return {"enabled": False, "targets": [{"kind": "local", "id": id}], **settings}


@pytest.fixture
def one_shot(launch, tmp_path):
    def one_shot(line):
        with launch(WSL, PATH=str(tmp_path)) as program:  # so that no real wsl.exe is found
            (reply,) = program.finish(line + b"\n")
            return reply, program.stderr

    return one_shot


def test_one_shot_tools_list(one_shot, tmp_path):
    reply, stderr = one_shot(b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}')
    assert [tool["name"] for tool in reply["result"]["tools"]] == TOOLS
    state_file = tmp_path / ".dsh/remote-panel/state.json"
    said = ["config source: DSH_WSX_CONFIG", state_file, "wsl-root-ubuntu-24.04", "ready", "initial probe complete"]
    assert re.search(".*".join(re.escape(str(words)) for words in said), stderr, re.DOTALL), stderr
    assert not state_file.parent.exists()


def test_one_shot_initialize(one_shot):
    reply, _ = one_shot(b'{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2024-11-05"}}')
    assert reply["result"]["protocolVersion"] == "2024-11-05"
    assert reply["result"]["capabilities"] == {"tools": {"listChanged": False}}
    assert reply["result"]["serverInfo"]["name"] == "Stardust"
    assert "remote_status" in reply["result"]["instructions"]


def test_one_shot_ping(one_shot):
    assert one_shot(b'{"jsonrpc":"2.0","id":2,"method":"ping"}')[0] == {"jsonrpc": "2.0", "id": 2, "result": {}}


def test_one_shot_status(one_shot):
    reply, _ = one_shot(
        b'{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"remote_status","arguments":{}}}'
    )
    summary, data = (block["text"] for block in reply["result"]["content"])
    assert (reply["result"]["isError"], summary[:8]) == (False, "1 target")
    assert [target["id"] for target in data_of(data)["targets"]] == ["wsl-root-ubuntu-24.04"]


def test_one_shot_unknown_method(one_shot):
    reply, _ = one_shot(b'{"jsonrpc":"2.0","id":4,"method":"nope"}')
    assert reply == {"jsonrpc": "2.0", "id": 4, "error": {"code": -32601, "message": "Method not found: nope"}}


@pytest.mark.parametrize("command", [["stardust-mcp-stdio"], ["stardust-mcp", "stdio"]], ids=" ".join)
def test_each_installed_command_serves_without_django_and_explains_itself(command, environment, tmp_path):
    arguments = [str(Path(sysconfig.get_path("scripts"), command[0])), *command[1:]]
    with Program(arguments, environment(PYTHONPROFILEIMPORTTIME="1")) as program:
        (reply,) = program.finish(request("tools/list"))
        assert (len(reply["result"]["tools"]), "django" in imported(program)) == (7, False)
    with Program([*arguments, "--help"], environment()) as program:
        assert program.process.stdout.readline().startswith(b"usage: ")
    assert list(tmp_path.iterdir()) == []


def test_every_refusal_is_a_result(launch):
    refusals = [
        (tool_call("remote_exce"), ", ".join(TOOLS)),
        (tool_call("remote_exec", target="here"), "'command'"),
        (tool_call("remote_exec", target="there", command="true"), "no target matching"),
        (tool_call("remote_docker", target="here", operation="stop", container="web"), "allowMutations"),
        (tool_call("remote_panel", action="open"), "no panel launcher is available in this context"),
    ]
    with launch(local("here", allowMutations=False)) as program:
        for call, cause in refusals:
            result = program.ask(call)["result"]
            assert result["isError"] is True
            assert re.match(f"FAILED: .*{cause}", result["content"][0]["text"])


@pytest.mark.parametrize(("broken", "used"), [(0, ["inline"]), (1, ["named"]), (2, ["resolved"]), (3, [])])
def test_the_first_usable_source_wins(launch, tmp_path, broken, used):
    sources = [local("inline"), local("named"), {"generatedAt": 1, "config": local("resolved")}]
    texts = ['{"targets": ', "[]", '{"allowMutations": "perhaps"}'][:broken] + [json.dumps(s) for s in sources[broken:]]
    (tmp_path / "named.json").write_text(texts[1], encoding="utf-8-sig")
    (tmp_path / "dsh/remote-panel").mkdir(parents=True)
    (tmp_path / "dsh/remote-panel/config.resolved.json").write_text(texts[2])
    with launch(DSH_WSX_CONFIG=texts[0], DSH_WSX_CONFIG_FILE="~/named.json", DSH_HOME=f"{tmp_path}/dsh") as program:
        data = status(program)
        assert [target["id"] for target in data["targets"]] == used
        assert program.stderr.count("ignoring ") == len(data["configErrors"]) == broken


def test_an_inline_config_is_utf_8_in_any_locale(launch):
    inline = json.dumps(local("星尘"), ensure_ascii=False)
    with launch(DSH_WSX_CONFIG=inline, LC_ALL="C", PYTHONUTF8="0") as program:
        assert [target["id"] for target in status(program)["targets"]] == ["星尘"]


def test_no_config_means_zero_targets(launch):
    with launch() as program:
        assert status(program, refresh=True)["totals"]["targets"] == 0
        assert "(defaults — no targets configured)" in program.stderr
        assert "ignoring" not in program.stderr


def test_a_bad_target_is_reported_and_the_rest_are_served(launch):
    with launch({"enabled": False, "targets": [{"kind": "telnet"}, {"kind": "local"}]}) as program:
        data = status(program)
        (problem,) = data["configErrors"]
        assert (data["totals"]["targets"], problem in program.stderr) == (1, True)


def imported(program):
    return set(re.findall(r"^import time:.*\| +(\S+)$", program.stderr, re.MULTILINE))


def test_the_handshake_imports_little_and_a_call_no_django(launch):
    with launch(local("here"), PYTHONPROFILEIMPORTTIME="1") as program:
        program.ask(request("initialize"))
        program.ask(request("tools/list"))
        assert not imported(program) & {"jsonschema", "stardust_mcp.remote.connector", "subprocess", "logging"}
        assert program.ask(tool_call("remote_exec", target="here", command="true"))["result"]["isError"] is False
        assert "jsonschema" in imported(program)
        assert "django" not in imported(program)


AS_ON_WINDOWS = """
import os, signal, sys
import http.client, jsonschema, ssl, subprocess, tempfile  # these choose their own code by platform
sys.platform, subprocess.CREATE_NO_WINDOW = "win32", 0
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
del os.fork, os.geteuid, os.getuid, os.killpg, os.setsid, signal.SIGHUP
from stardust_mcp.standalone import bridge, server
sys.exit(server.main())
"""


def test_the_server_runs_without_what_windows_lacks(environment, ssh_config):
    with Program(["-c", AS_ON_WINDOWS], environment(ssh_config)) as program:
        assert status(program, refresh=True)["totals"]["online"] == 1
        (reply,) = program.finish(tool_call("remote_exec", target="box", command="echo hello"))
    assert data_of(reply["result"]["content"][1]["text"])["stdout"] == "hello\n"
