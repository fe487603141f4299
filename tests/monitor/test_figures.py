import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.request import Request, urlopen

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from stardust_mcp.monitor import tasks
from stardust_mcp.monitor.models import Figure, Fragment, Label, Sample
from stardust_mcp.monitor.traces import labels, sampling
from tests.monitor.spans import PROTOBUF, Sender, request_of, span
from tests.support import rows
from tests.support.agent import Agent


def iso(second):
    return datetime.fromtimestamp(second, UTC).isoformat()


def search(agent, *keys, **params):
    records = agent.invoke("monitor_trace_search", **{"start": "3d", **params})["records"]
    return [tuple(record[key] for key in keys) for record in records]


def test_requests_add_up_by_minute_hour_and_day(sender, agent, midnight):
    sender.send(span(ms=30, at=midnight), span(ms=10, at=midnight + 59.9, error=True))
    sender.send(span(ms=5, at=midnight + 1), span(ms=100, at=midnight + 60), span(ms=55, at=midnight + 3600))
    keys = ("total", "errors", "min_cost", "avg_cost", "max_cost")

    assert search(agent, *keys, kind="minute") == [(1, 0, 55, 55, 55), (1, 0, 100, 100, 100), (3, 1, 5, 15, 30)]
    assert search(agent, *keys, kind="hour") == [(1, 0, 55, 55, 55), (4, 1, 5, 36.25, 100)]
    assert search(agent, *keys, kind="day") == [(5, 1, 5, 40, 100)]


def test_a_range_finds_each_period_that_overlaps_it(sender, agent, midnight):
    sender.send(*(span(f"hour {hour}", at=midnight + hour * 3600) for hour in range(4)))

    found = search(agent, "name", kind="hour", start=iso(midnight + 3600), end=iso(midnight + 2.5 * 3600))

    assert found == [("hour 2",), ("hour 1",)]
    assert len(search(agent, "name", kind="day", start=iso(midnight + 80_000))) == 4


def test_a_range_that_ends_before_it_starts_is_refused(agent):
    assert "later than" in agent.refusal("monitor_trace_search", start="1h", end="2h").message


def test_filters_and_orders(sender, agent, midnight):
    sender.send(span("GET /cart", 5, at=midnight, error=True), span("POST /pay", 50, at=midnight))
    sender.send(span("GET /cart", 9, at=midnight), client="web-2")

    assert search(agent, "avg_cost") == [(50,), (9,), (5,)]
    assert search(agent, "avg_cost", sort="errors")[0] == (5,)
    assert search(agent, "avg_cost", name="CART") == [(9,), (5,)]
    assert search(agent, "avg_cost", client_id="web-2") == [(9,)]
    assert search(agent, "avg_cost", min_error=1) == [(5,)]


def test_an_app_grant_sees_only_that_app(sender):
    sender.send(span("ours"))
    Sender(rows.app("billing")).send(span("theirs"))

    assert search(Agent(sender.app), "name") == [("ours",)]


def test_names_past_the_cap_are_counted_together_and_the_sender_is_told(sender, agent, settings, midnight):
    settings.STARDUST_MAX_OPERATIONS = 2
    sender.send(span("known", at=midnight))

    reply = sender.send(*(span(name, at=midnight) for name in ("/1", "/2", "busy", "busy", "known")))

    assert sorted(search(agent, "name", "total")) == [("(other)", 2), ("busy", 2), ("known", 2)]
    assert reply.partial_success.rejected_spans == 0
    assert "STARDUST_MAX_OPERATIONS" in reply.partial_success.error_message


def test_a_name_that_is_long_unused_frees_its_place(sender, agent, settings):
    settings.STARDUST_MAX_OPERATIONS = 2
    sender.send(span("gone"), span("kept"))
    Label.objects.update(seen_at=timezone.now() - timedelta(days=2))

    sender.send(span("kept"), span("new"), span("new"), span("late"))

    assert {name for (name,) in search(agent, "name")} == {"gone", "kept", "new", "(other)"}


def test_clients_are_capped_too(sender, agent, monkeypatch, midnight):
    monkeypatch.setattr(labels, "MAX_CLIENTS", 1)
    for client in "abc":
        sender.send(span(at=midnight), client=client)

    assert sorted(search(agent, "client_id", "total")) == [("(other)", 2), ("a", 1)]


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("", "(unnamed)"),
        ("a\0b", "a\ufffdb"),
        ("🛒" * 5000, "🛒" * 200),
        ("GET /login?password=hunter2x", "GET /login?password=[MASKED]"),
    ],
    ids=["empty", "nul", "long", "secret"],
)
def test_any_name_can_be_stored(sender, written, stored):
    sender.send(span(written), client=written)

    assert Sample.objects.get().name == stored


def test_concurrent_requests_lose_no_count(server, sender, agent, midnight):
    headers = {"Authorization": f"Bearer {sender.secret}", "Content-Type": PROTOBUF}

    def export(turn):
        spans = [span(f"operation {(turn + each) % 5}", at=midnight) for each in range(10)]
        with urlopen(Request(f"{server.url}/v1/traces", request_of(*spans).SerializeToString(), headers)) as reply:
            return reply.status

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(export, range(20))) == {200}

    assert search(agent, "total") == [(40,)] * 5


def test_the_samples_of_a_page_take_one_query(sender):
    sender.send(*(span(f"operation {number}") for number in range(20)))
    figures = list(Figure.objects.exclude(name=Figure.CALLS))

    with CaptureQueriesContext(connection) as queries:
        trace_ids = sampling.trace_ids_of(figures)

    assert (len(queries), {len(each) for each in trace_ids.values()}) == (1, {1})


def test_retention_keeps_coarse_figures_longer(sender):
    sender.send(*(span(f"{days} days", at=time.time() - days * 86400) for days in (1, 8, 40, 500)))

    tasks.forget_old_traces_and_alarms()

    kept = {kind: {each.name for each in Figure.objects.filter(kind=kind)} - {Figure.CALLS} for kind in Figure.SECONDS}
    assert kept == {"minute": {"1 days"}, "hour": {"1 days", "8 days"}, "day": {"1 days", "8 days", "40 days"}}
    assert [sample.name for sample in Sample.objects.all()] == ["1 days"]


def test_deleting_an_app_removes_its_traces(sender):
    sender.send(span())

    sender.app.delete()

    assert [model.objects.count() for model in (Figure, Fragment, Label, Sample)] == [0] * 4
