"""The limits that every scenario relies on can fail a test."""

import pytest

from tests.scenarios.conftest import MAX_CALLS


def test_one_call_too_many_fails_the_test(on_call, ssh_nodes):
    [node] = ssh_nodes(1, readable_paths=lambda home: [str(home)])
    (node.sshd.home / "app.log").write_text("started\n")
    agent = on_call()
    assert "started" in str(agent.invoke("node_logs", node_id="web-1", path=str(node.sshd.home / "app.log")))
    for _ in range(MAX_CALLS - 1):
        assert agent.refusal("node_send_command", node_id="web-1", command="true").kind == "forbidden"

    with pytest.raises(pytest.fail.Exception, match="More than 5 calls"):
        agent.tool("list_authorized_resources")


def test_long_replies_fail_the_test(on_call):
    with pytest.raises(pytest.fail.Exception, match="More than 16000 bytes"):
        on_call("project", "node", "app", level="operate").tool("list_actions")
