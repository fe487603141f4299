import pytest

from stardust_mcp.changes import statuses
from stardust_mcp.changes.models import Change
from tests.changes.previews import preview_of
from tests.support import rows
from tests.support.agent import Agent

CODE = "echo API_TOKEN=a-long-secret-value; exit 0"
SHOWN = "echo API_TOKEN=[MASKED]; exit 0"
CALLS = {
    "node_send_command": {"node_id": "web-1", "command": CODE, "timeout": 30},
    "node_run_many": {"node_ids": ["web-1"], "command": CODE},
    "remote_exec": {"target": "web-1", "command": CODE},
    "node_upgrade": {"node_id": "web-1", "channel": "stable", "timeout": 30},
}


@pytest.fixture
def node(app):
    return rows.local_node("web-1", upgrade_channels={"stable": CODE})


@pytest.fixture
def admin(node):
    return Agent(node.project, level="shell", rate=0)


def test_each_way_to_run_a_command_is_recorded_and_its_text_takes_shell(admin, operator, worker):
    for action, params in CALLS.items():
        preview = preview_of(admin, action, **params)
        result = admin.invoke(action, **params)
        record = admin.invoke("recent_changes", node_id="web-1")["records"][0]
        change_id = record["change_id"] if action == "remote_exec" else result["change_id"]
        withheld = operator.invoke("change_get", change_id=change_id)

        assert (preview.parts[0].text, preview.parts[0].format, preview.revertible) == (SHOWN, "script", False)
        assert (record["change_id"], record["kind"], record["detail"]) == (change_id, "command", SHOWN)
        assert (record["success"], record["revertible"]) == (True, False)
        assert (withheld["diff"], "needs level shell" in withheld["message"]) == ("", True)
    listed = operator.invoke("recent_changes")
    assert listed["total"] == len(CALLS)
    assert "echo" not in str(listed)


def test_listing_upgrades_is_no_change(admin):
    assert admin.invoke("node_upgrade", node_id="web-1")["change_id"] is None
    assert not Change.objects.exists()


def test_its_status_follows_the_command_after_the_call_has_ended(admin, request):
    failing, dropped = (admin.invoke("node_send_command", node_id="web-1", command="exit 3", timeout=0) for _ in "12")
    admin.invoke("node_cancel_command", command_id=dropped["command_id"])

    def status(sent):
        return admin.invoke("change_get", change_id=sent["change_id"])["status"]

    assert (status(failing), status(dropped)) == ("running", "cancelled")
    request.getfixturevalue("worker")
    admin.invoke("node_get_command", command_id=failing["command_id"], timeout=30)
    assert status(failing) == "failed"
    statuses.settle()
    assert Change.objects.get(pk=failing["change_id"]).status == "failed"
