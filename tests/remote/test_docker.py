import time

import pytest

from stardust_mcp.protocol.failures import Failed, InvalidParams
from stardust_mcp.remote import containers


def test_ps_lists_containers(call, box, engine):
    web = {"id": "776562000000", "name": "web", "image": "web:1", "state": "running", "status": "Up 2 hours"}
    assert call("docker", box, operation="ps", all=False).data == {"available": True, "containers": [web]}
    assert len(call("docker", box, operation="ps").data["containers"]) == 2


def test_a_denied_ps_is_a_failure(call, box, engine):
    engine.denied = True
    result = call("docker", box, operation="ps")
    assert (result.ok, result.data["available"]) == (False, False)
    assert "authorization denied" in result.summary


def test_a_node_without_docker_says_so(call, busybox_sshd):
    assert "docker is not installed" in call("docker", busybox_sshd.target(), operation="ps").summary


@pytest.mark.parametrize("action", containers.ACTIONS)
def test_each_action_reaches_the_daemon(call, box, engine, action):
    result = call("docker", box, operation=action, container="web", timeoutSec=7)
    assert result.data == {"container": "web", "action": action, "output": "web"}
    assert engine.requests[-1] == (
        "POST",
        f"/containers/web/{action}",
        {"t": "7"} if action in ("stop", "restart") else {},
    )


def test_a_containers_state_can_be_read(connector, box, engine):
    assert containers.state(connector, box, "db", timeout=30) == "exited"


@pytest.mark.parametrize("arguments", [{"operation": "stop"}, {"operation": "logs", "grep": "x"}])
def test_an_unknown_container_is_a_failure(call, box, engine, arguments):
    with pytest.raises(Failed, match="No such container"):
        call("docker", box, container="none", **arguments)


@pytest.mark.parametrize("name", ["a;id", "-f", "$(id)", "a b", "a\n", "a" * 129, ""])
@pytest.mark.parametrize("operation", ["stop", "logs"])
def test_a_name_that_is_not_one_never_reaches_the_node(call, box, engine, operation, name):
    with pytest.raises(InvalidParams):
        call("docker", box, operation=operation, container=name)
    assert engine.requests == []


def test_logs_hold_both_streams_since_a_time(call, box, engine):
    engine.logs["web"] = [(1, "one\n"), (2, "two\n"), (1, "three\n")]
    data = call("docker", box, operation="logs", container="web", lines=2, since="1h30m").data
    assert (data["output"], data["lines"], data["truncated"]) == ("two\nthree\n", 2, False)
    assert float(engine.requests[-1][2]["since"]) == pytest.approx(time.time() - 5400, abs=300)


def test_long_log_lines_are_capped_in_bytes_and_can_be_narrowed(call, box, engine):
    engine.logs["web"] = [(1, f"line {n:03} {'x' * 2990}\n") for n in range(100)]
    result = call("docker", box, operation="logs", container="web")
    assert (result.data["truncated"], result.data["lines"]) == (True, 21)
    assert result.data["output"].startswith("line 079")
    assert "of 300000 bytes" in result.summary
    narrowed = call("docker", box, operation="logs", container="web", grep="line 003").data
    assert (narrowed["output"], narrowed["truncated"]) == (engine.logs["web"][3][1], False)
