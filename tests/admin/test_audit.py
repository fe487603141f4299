import csv
import io
import json
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import strip_tags

from stardust_mcp.access.models import Token
from stardust_mcp.audit import writer
from stardust_mcp.audit.attempts import record_past_minutes
from stardust_mcp.audit.models import Entry, FailedAttempts
from stardust_mcp.audit.record import Record
from tests.support import rows
from tests.support.agent import Agent

LIST = "/admin/audit/entry/"


def store(**fields):
    record = Record(**{"outcome": "ok", "tool": "invoke_action"} | fields)
    writer.store(record)
    return Entry.objects.get(ref=record.ref).pk


def listed(client, **filters):
    return [int(pk) for pk in re.findall(r"entry/(\d+)/change", client.get(LIST, filters).context["table"])]


def test_not_even_a_superuser_can_add_change_or_delete_an_entry(admin_client):
    pk = store()

    refused = [admin_client.post(f"{LIST}{path}/", {"post": "yes"}) for path in ("add", f"{pk}/change", f"{pk}/delete")]
    admin_client.post(LIST, {"action": "delete_selected", "_selected_action": pk, "post": "yes"})

    assert [reply.status_code for reply in refused] == [403, 403, 403]
    assert Entry.objects.exclude(action="admin_page").count() == 1


def test_each_filter_and_the_search_narrow_the_list(admin_client):
    node = rows.local_node("web-1")
    store(resources=f" node:{node.pk}0 ")
    cases = [
        ({"q": "100% Größe"}, {"arguments": '{"command": "echo 100% größe"}'}),
        ({"q": "the-tail"}, {"full_arguments": "… the-tail"}),
        ({"token": "ci"}, {"actor_name": "ci", "token_id": 5}),
        ({"token_id": 6}, {"token_id": 6}),
        ({"action": "app_stop"}, {"action": "app_stop"}),
        ({"resource": "Node: WEB-1"}, {"resources": f" app:1 node:{node.pk} "}),
        ({"resource": "app:77"}, {"resources": " app:77 "}),
        ({"outcome": "denied"}, {"outcome": "denied"}),
        ({"kind": "change"}, {"kind": "change"}),
        ({"since": "3d", "until": "1d"}, {"time": timezone.now() - timedelta(days=2)}),
    ]
    stored = [store(**fields) for _, fields in cases]

    assert [listed(admin_client, **filters) for filters, _ in cases] == [[pk] for pk in stored]


@pytest.mark.parametrize("wrong", [{"since": "lately"}, {"resource": "web-1"}, {"token_id": "9" * 30}])
def test_a_wrong_filter_says_so_and_neither_lists_nor_exports(admin_client, wrong):
    store()

    assert 'role="alert"' in admin_client.get(LIST, wrong).text
    assert listed(admin_client, **wrong) == []
    assert admin_client.get(f"{LIST}export-csv/", wrong).status_code == 302


def test_older_pages_miss_nothing_while_rows_arrive(admin_client):
    stored = [store() for _ in range(52)]
    first, cursor = listed(admin_client), admin_client.get(LIST).context["older_than"]
    store()

    assert first + listed(admin_client, before=cursor) == stored[::-1]
    assert admin_client.get(LIST, {"before": cursor}).context["older_than"] is None


def test_the_list_reads_one_page_and_counts_nothing(admin_client):
    for number in range(5):
        store(resources=f" {rows.local_node(f'web-{number}').label} ")

    with CaptureQueriesContext(connection) as queries:
        assert "web-4" in admin_client.get(LIST).text

    (of_audit,) = (query["sql"] for query in queries if "audit_entry" in query["sql"])
    assert of_audit.endswith("LIMIT 51")
    assert sum("fleet_node" in query["sql"] for query in queries) == 1


def test_exports_stream_what_the_filters_select(admin_client):
    store()
    wanted = store(outcome="denied", client_name="=1+1")

    as_csv, as_jsonl = (admin_client.get(f"{LIST}export-{form}/?outcome=denied") for form in ("csv", "jsonl"))

    assert as_csv.streaming
    (row,) = csv.DictReader(io.StringIO(as_csv.getvalue().decode()))
    assert (int(row["id"]), row["client_name"], json.loads(as_jsonl.getvalue())["id"]) == (wanted, "'=1+1", wanted)


def test_an_entrys_page_shows_the_whole_arguments_the_output_and_the_approver(admin_client):
    pk = store(arguments='{"cut', full_arguments='{"cut": "no"}', output="<b>\x1b[2J", approver="on-call", exit_code=0)

    page = admin_client.get(f"{LIST}{pk}/change/").text

    for part in ("&quot;cut&quot;: &quot;no&quot;", "&lt;b&gt;⟨U+001B⟩[2J", "on-call", "Exit code"):
        assert part in page


def test_the_home_page_counts_calls_and_refusals_by_the_hour(admin_client, staff):
    earlier = timezone.now() - timedelta(hours=5)
    for fields in ({}, {"outcome": "denied"}, {"kind": "authentication", "outcome": "denied"}):
        store(time=earlier, **fields)
    store()
    store(outcome="denied", held=True)
    store(time=earlier - timedelta(days=1))

    home = admin_client.get("/admin/")
    traffic = home.context["traffic"]

    assert [(hour.calls, hour.denied) for hour in traffic["hours"] if hour.calls] == [(2, 1), (2, 1)]
    assert re.findall(r">([\w ]+), 24 h <span[^>]*>(\d*)<", home.text) == [
        ("Calls", "4"),
        ("Refused", "1"),
        ("Held", "1"),
    ]
    assert re.findall(r": ([1-9]\d*) calls, (\d+) refused", home.text) == [("2", "1"), ("2", "0")]
    assert "traffic" not in staff("view_token").get("/admin/").context


def test_a_tokens_filter_has_its_attempts_while_it_was_disabled(admin_client):
    agent, other = Agent(name="Night's"), Agent(name="Night's too")
    Token.objects.update(enable=False)
    assert [each.rpc("ping").status_code for each in (agent, other)] == [401, 401]
    FailedAttempts.objects.update(minute=timezone.now() - timedelta(minutes=5))
    record_past_minutes()
    attempt = Entry.objects.filter(kind="authentication").exclude(error__contains="too").get().pk

    assert listed(admin_client, token="night's") == listed(admin_client, token_id=agent.token.pk) == [attempt]


def test_the_search_finds_the_approver(admin_client):
    store()

    assert [store(approver="grace")] == listed(admin_client, q="Grace")


def test_times_show_their_zone(admin_client, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    agent = Agent(node := rows.local_node(), level="shell")
    command = agent.invoke("node_send_command", node_id=node.pk, command="true", timeout=0)["command_id"]

    for url in (LIST, f"/admin/fleet/command/{command}/change/", "/admin/auth/user/"):
        assert set(re.findall(r"\d\d:\d\d:\d\d( JST|)", strip_tags(admin_client.get(url).text))) == {" JST"}, url
    for url in ("/admin/", f"/admin/access/token/{agent.token.pk}/change/"):
        assert "Asia/Tokyo" in admin_client.get(url).text, url
