"""Changes that an action of one's own records. The action is the manual's example."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.changes import statuses
from stardust_mcp.changes.models import Change
from stardust_mcp.changes.tasks import forget_old_changes
from stardust_mcp.dispatch import registry
from stardust_mcp.sdk import DataResult, Escalate, Failed, Level, Node
from tests.changes.previews import preview_of
from tests.support import rows
from tests.support.agent import Agent
from tests.support.server import ROOT

EXAMPLE = re.findall(r"```python\n(.*?)```", (ROOT / "docs/writing-an-action.md").read_text(), re.DOTALL)
(EXAMPLE,) = (code for code in EXAMPLE if "record_change" in code)


@pytest.fixture
def node(app):
    return rows.local_node("web-1")


@pytest.fixture
def level_file(tmp_path, monkeypatch):
    path, names = tmp_path / "level", {}
    path.write_text("info\n")
    exec(EXAMPLE, names)
    names["LEVEL_FILE"] = str(path)
    monkeypatch.setitem(registry.actions, "shop_log_level", names["ShopLogLevel"]())
    return path


def test_the_example_is_previewed_recorded_and_reverted(node, operator, level_file, worker):
    preview = preview_of(operator, "shop_log_level", node_id=node.pk, to="debug")
    change_id = operator.invoke("shop_log_level", node_id=node.pk, to="debug")["change_id"]
    (record,) = operator.invoke("recent_changes", node_id=node.pk)["records"]
    dry_run = operator.invoke("change_revert", change_id=change_id, dry_run=True)
    assert level_file.read_text() == "debug\n"

    reverted = operator.invoke("change_revert", change_id=change_id)

    assert (preview.parts[0].text, preview.revertible) == ("-info\n+debug", True)
    assert (record["summary"], record["change_id"], record["revertible"]) == (
        "Log level debug on web-1",
        change_id,
        True,
    )
    assert dry_run["preview"][0]["text"] == "Set the log level back to info."
    assert (reverted["status"], level_file.read_text()) == ("succeeded", "info\n")
    assert operator.invoke("change_get", change_id=change_id)["reverted_by"] == reverted["change_id"]


def test_the_example_refuses_what_has_changed_since_even_once_queued(node, operator, level_file, request):
    change_id = operator.invoke("shop_log_level", node_id=node.pk, to="debug")["change_id"]
    job_id = operator.invoke("change_revert", change_id=change_id, timeout=0)["job_id"]
    level_file.write_text("error\n")
    request.getfixturevalue("worker")

    assert operator.invoke("job_get", job_id=job_id, timeout=30)["status"] == "failed"
    assert "was set to error since" in operator.refusal("change_revert", change_id=change_id).message
    assert level_file.read_text() == "error\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [({}, "succeeded"), (DataResult({}, is_error=True), "failed"), (Failed("No."), "failed"), (KeyError(), "failed")],
)
def test_a_change_takes_on_the_outcome_of_its_call(node, operator, add_action, ending, status):
    def tune(call):
        call.finish_change(call.record_change("The first", nodes=[node]))
        assert Change.objects.get(pk=call.record_change("The second", nodes=[node]).pk).status == "running"
        if isinstance(ending, Exception):
            raise ending
        return ending

    add_action(tune, level=Level.OPERATE)
    operator.result("invoke_action", action_name="tune")

    assert list(Change.objects.order_by("pk").values_list("status", flat=True)) == ["succeeded", status]


def test_a_call_that_escalates_is_recorded_once(node, add_action):
    def tune(call):
        call.record_change("Tuned", nodes=[node])
        if call.auth.level < Level.SHELL:
            raise Escalate(Level.SHELL, "It runs code.")
        return {}

    add_action(tune, level=Level.OPERATE)
    Agent(node, level="shell").invoke("tune")

    assert list(Change.objects.values_list("status", "auth_level")) == [("succeeded", Level.SHELL)]


def test_a_change_whose_process_died_becomes_interrupted_and_is_forgotten_in_time(node, operator, level_file, settings):
    operator.invoke("shop_log_level", node_id=node.pk, to="debug")
    Change.objects.update(status="running")
    statuses.settle()
    assert Change.objects.get().status == "running"

    Change.objects.update(deadline=timezone.now())
    statuses.settle()
    forget_old_changes()
    assert Change.objects.get().status == "interrupted"

    Change.objects.update(create_time=timezone.now() - timedelta(days=settings.STARDUST_RETENTION_DAYS + 1))
    forget_old_changes()
    assert not Change.objects.exists()


def test_a_change_on_several_nodes_shows_each_reader_their_own_and_takes_all_to_revert(node, operator, add_action):
    def tune(call):
        return {"change_id": call.record_change("Tuned", nodes=list(Node.objects.all()), undo={}).pk}

    other = rows.local_node("web-2")
    add_action(tune, level=Level.OPERATE)
    change_id, partial = operator.invoke("tune")["change_id"], Agent(other, level="operate")

    seen = partial.invoke("change_get", change_id=change_id)
    assert (seen["summary"], seen["node_ids"]) == ("Tuned on web-2", [other.pk])
    assert partial.refusal("change_revert", change_id=change_id).kind == "forbidden"
    assert "no action tune with a revert_change" in operator.refusal("change_revert", change_id=change_id).message
