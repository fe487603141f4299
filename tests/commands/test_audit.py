import csv
import io
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.access.models import Token
from stardust_mcp.audit import writer
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.record import Record
from stardust_mcp.fleet.models import Node
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def calls(db):
    """A call of long ago, two good ones and a denied one."""
    writer.store(Record(time=timezone.now() - timedelta(days=10), actor_name="gone", token_id=10**9, tool="old"))
    node, other = rows.local_node("web-1"), rows.local_node("web-2")
    reader, runner = Agent(node, name="reader"), Agent(other, name="runner", level="shell")
    reader.invoke("node_search", keyword="web")
    reader.refusal("node_send_command", node_id=node.pk, command="id")
    runner.invoke("node_send_command", node_id=other.pk, command="id", timeout=0)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([], ["runner ok", "reader denied", "reader ok", "gone unknown"]),
        (["--token", "Reader"], ["reader denied", "reader ok"]),
        (["--token", "gone"], ["gone unknown"]),
        (["--action", "node_send_command"], ["runner ok", "reader denied"]),
        (["--action", "old"], ["gone unknown"]),
        (["--node", "web-1"], ["reader denied"]),
        (["--outcome", "denied"], ["reader denied"]),
        (["--since", "2d", "--outcome", "ok"], ["runner ok", "reader ok"]),
        (["--until", "2d"], ["gone unknown"]),
    ],
)
def test_list_stats_and_export_take_the_same_filters(run, calls, filters, expected):
    filters = [*filters, "--kind", "call"]

    listed = run("audit", "list", "--json", *filters).json
    exported = [json.loads(line) for line in run("audit", "export", *filters).out.splitlines()]

    assert [f"{row['token_name']} {row['outcome']}" for row in listed] == expected
    assert exported == listed[::-1]
    assert run("audit", "stats", "--json", *filters).json["total"] == len(expected)


def test_a_node_named_like_anothers_id_is_told_from_it(run, admin_client, calls):
    first = Node.by_name("web-1")
    Node.objects.filter(name="web-2").update(name=str(first.pk))

    (by_name,) = run("audit", "list", "--json", "--kind", "call", "--node", first.pk).json
    by_link = admin_client.get("/admin/audit/entry/", {"kind": "call", "resource": first.label}).context["table"]

    assert (by_name["token_name"], "reader" in by_link, "runner" in by_link) == ("runner", True, False)


def test_a_renamed_token_is_found_by_either_name(run, calls):
    Token.objects.filter(name="reader").update(name="viewer")

    assert [len(run("audit", "list", "--json", "--token", name).json) for name in ("reader", "viewer")] == [2, 2]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--node", "web-9"], "no node named 'web-9'"),
        (["--since", "lately"], "ISO 8601"),
        (["--limit", "0"], "--limit"),
    ],
)
def test_a_bad_filter_fails_and_lists_nothing(run, calls, flags, cause):
    failed = run("audit", "list", *flags)

    assert (failed.code, failed.out, cause in failed.err) == (1, "", True)


def test_a_cut_list_says_so(run, calls):
    listed = run("audit", "list", "--limit", "1")

    assert (len(listed.out.splitlines()), "newest 1" in listed.err) == (2, True)
    assert '"command": "id"' in listed.out


def test_stats_count_calls_and_leave_out_changes(run, calls):
    counted = run("audit", "stats", "--json").json

    assert counted["by_outcome"] == {"ok": 2, "denied": 1, "unknown": 1, "failed": 0, "invalid": 0, "timeout": 0}
    assert counted["by_token"] == {"reader": 2, "runner": 1, "gone": 1}
    assert "node_send_command  2" in run("audit", "stats").out


def test_csv_has_a_row_for_each_entry(run, calls):
    table = list(csv.DictReader(io.StringIO(run("audit", "export", "--format", "csv").out)))

    assert [int(row["id"]) for row in table] == list(Entry.objects.order_by("pk").values_list("pk", flat=True))


def test_verify_names_a_changed_row(run, calls):
    assert run("audit", "verify").code == 0
    denied = Entry.objects.get(outcome="denied")
    Entry.objects.filter(pk=denied.pk).update(outcome="ok")

    failed = run("audit", "verify")

    assert (failed.code, failed.out, f"Row {denied.pk} was changed" in failed.err) == (1, "", True)


def test_a_kept_head_catches_a_cut_tail(run, calls):
    head = run("audit", "verify").out.strip()
    assert run("audit", "verify", "--head", head).code == 0
    Entry.objects.latest("sequence").delete()

    assert run("audit", "verify").code == 0
    assert "tail was cut" in run("audit", "verify", "--head", head).err


def test_prune_removes_the_old_and_what_is_left_verifies(run, calls):
    assert run("audit", "prune").code == 2
    assert run("audit", "prune", "--until", "7d").err == "Removed 1 entries.\n"

    assert not Entry.objects.filter(tool="old").exists()
    assert run("audit", "verify").code == 0
