"""Which traces are kept, and how one is shown."""

from datetime import timedelta

from django.utils import timezone

from stardust_mcp.monitor.models import Fragment, Sample
from stardust_mcp.monitor.traces import fragments, retention
from tests.monitor.periodic import run_now
from tests.monitor.spans import Sender, span
from tests.support import rows
from tests.support.agent import Agent


def end_the_hold():
    Fragment.objects.exclude(held_until=None).update(held_until=timezone.now())


def settle():
    end_the_hold()
    fragments.settle()


def kept():
    return set(Fragment.objects.values_list("trace_id", flat=True))


def ids(*spans):
    return [each.trace_id.hex() for each in spans]


def get(agent, root, **params):
    return agent.invoke("monitor_trace_get", trace_id=root.trace_id.hex(), **params)


def test_the_worker_keeps_the_slowest_success_and_the_slowest_failure(sender, agent, midnight, worker):
    slow, failed = span(ms=900, at=midnight), span(ms=2, at=midnight, error=True)
    sender.send(span(ms=100, at=midnight), failed)
    sender.send(slow, span(ms=1, at=midnight, error=True))
    sender.send(span(ms=200, at=midnight))
    assert len(kept()) == 5

    end_the_hold()
    run_now("settle_held_spans", until=lambda: not Fragment.objects.exclude(held_until=None).exists())

    assert kept() == set(ids(slow, failed))
    assert agent.invoke("monitor_trace_search", start="2d")["records"][0]["sample_trace_ids"] == ids(slow, failed)


def test_a_trace_is_kept_whole_although_its_ordinary_spans_came_first(sender, agent, midnight):
    billing = Sender(rows.app("billing"))
    root = span("POST /pay", 900, at=midnight)
    billing.send(span("charge", 5, parent=root), span("charge", 50, at=midnight))
    sender.send(root)

    settle()

    spans = get(agent, root)["spans"]
    assert [(each["app_name"], each["name"], each["depth"]) for each in spans] == [
        ("checkout", "POST /pay", 0),
        ("billing", "charge", 1),
    ]


def test_any_trace_can_be_read_while_it_is_held(sender, agent, midnight):
    quick = span(ms=1, at=midnight)
    sender.send(quick, span(ms=9, at=midnight))

    assert get(agent, quick)["cost"] == 1
    settle()
    assert "two minutes" in agent.refusal("monitor_trace_get", trace_id=quick.trace_id.hex()).message


def test_the_sample_is_bounded_and_keeps_the_newest_and_the_worst(sender, settings, midnight):
    settings.STARDUST_TRACE_SAMPLES = 10
    slow, failed = span(ms=5000, at=midnight + 60), span(ms=1, at=midnight + 120, error=True)
    sender.send(slow, failed)
    for minute in range(3, 40):
        sender.send(newest := span(at=midnight + 60 * minute))
        assert Sample.objects.count() <= 10

    settle()

    assert set(ids(slow, failed, newest)) <= kept()
    assert len(kept()) <= 10


def test_a_trace_goes_with_its_last_sample(sender, midnight):
    sender.send(span(ms=1, at=midnight))
    settle()
    sender.send(slower := span(ms=2, at=midnight))
    settle()

    retention.forget_old()

    assert kept() == set(ids(slower))


def test_without_a_worker_only_sampled_traces_are_stored(sender, midnight):
    sender.send(first := span("first"))
    Fragment.objects.update(held_until=timezone.now() - timedelta(hours=1))

    sender.send(span(ms=1, at=midnight), slow := span(ms=2, at=midnight))

    assert kept() == set(ids(first, slow))


def test_spans_of_apps_outside_the_scope_are_left_out(sender):
    billing = Sender(rows.app("billing"))
    root = span("POST /pay")
    hidden = span("charge", parent=root)
    sender.send(root, span("callback", parent=hidden))
    billing.send(hidden, only_theirs := span("nightly"))
    agent = Agent(sender.app)

    shown = get(agent, root)

    assert ({each["name"] for each in shown["spans"]}, shown["span_count"]) == ({"POST /pay", "callback"}, 2)
    refusals = [agent.refusal("monitor_trace_get", trace_id=each) for each in (*ids(only_theirs), "f" * 32)]
    assert [refusal.code for refusal in refusals] == [-32003, -32003]
    assert Agent("app").refusal("monitor_trace_get", trace_id="f" * 32).kind == "not_found"


def test_the_tree_is_in_order_with_each_spans_own_time(sender, agent, midnight):
    root = span("root", 100, at=midnight)
    first, second = (
        span("first", 30, parent=root, at=midnight + 0.01),
        span("second", 30, parent=root, at=midnight + 0.03),
    )
    outlasting = span("outlasting", 500, parent=first, at=midnight + 0.035)
    sender.send(second, outlasting, first, root)
    sender.send(root)  # a retry

    shown = get(agent, root)

    assert [(each["name"], each["depth"], each["offset"], each["own_cost"]) for each in shown["spans"]] == [
        ("root", 0, 0, 50),
        ("first", 1, 10, 25),
        ("outlasting", 2, 35, 500),
        ("second", 1, 30, 30),
    ]
    assert (shown["cost"], shown["truncated"]) == (535, False)


def test_a_circle_of_parents_and_a_deep_chain_are_shown(sender, agent):
    chain = [span()]
    for _ in range(1500):
        chain.append(span(parent=chain[-1]))
    chain[0].parent_span_id = chain[-1].span_id
    sender.send(*chain)

    shown = get(agent, chain[0], max_spans=1000)

    assert (shown["span_count"], len(shown["spans"]), shown["truncated"]) == (1501, 1000, True)


def test_past_max_spans_the_failed_and_the_slowest_are_shown(sender, agent):
    root = span("root", 100)
    sender.send(root, span("failed", 1, parent=root, error=True), *(span(f"{ms}", ms, parent=root) for ms in (2, 9, 3)))

    assert [each["name"] for each in get(agent, root, max_spans=3)["spans"]] == ["root", "9", "failed"]


def test_secrets_in_attributes_are_neither_shown_nor_stored_in_the_clear(sender, agent):
    root = span(attributes={"db.url": "postgres://shop:hunter2x@db/shop", "http.request.header.cookie": "sid=hunter2x"})
    root.status.message = "x" * 480 + " password=hunter2x" + "y" * 2000
    sender.send(root)

    shown = get(agent, root)

    assert shown["spans"][0]["attributes"]["db.url"] == "postgres://shop:[MASKED]@db/shop"
    assert "hunter" not in str(shown)
    assert b"hunter2x" not in bytes(Fragment.objects.get().spans)


def test_values_of_every_type_are_shown(sender, agent):
    root = span(kind=99, events=[{"name": "exception", "time_unix_nano": 2**64 - 1}])
    values = {
        "list": {"array_value": {"values": [{"int_value": 1}, {"kvlist_value": {"values": [{"key": "a"}]}}]}},
        "bytes": {"bytes_value": b"\0\1"},
        "nan": {"double_value": float("nan")},
        "flag": {"bool_value": False},
        "unset": {},
    }
    for key, value in values.items():
        root.attributes.add(key=key, value=value)
    sender.send(root)

    (shown,) = get(agent, root)["spans"]

    assert shown["attributes"] == {
        "list": '[1,{"a":null}]',
        "bytes": "(2 bytes)",
        "nan": None,
        "flag": False,
        "unset": None,
    }
    assert (shown["kind"], shown["events"][0]["name"]) == ("unspecified", "exception")


def test_a_huge_request_of_one_trace_is_cut_and_says_so(sender, agent):
    root = span("root", attributes={"body": "x" * 10**6})
    sender.send(*(span(parent=root, attributes={"row": "x" * 10_000}) for _ in range(100)), root)

    shown = get(agent, root)

    assert (shown["spans"][0]["name"], shown["truncated"]) == ("root", True)
    assert Fragment.objects.get().size <= fragments.MAX_TRACE_BYTES + 100


def test_a_trace_that_never_ends_keeps_its_latest_spans(sender, agent):
    root = span("root")
    for _ in range(5):
        sender.send(span(parent=root, attributes={"row": "x" * 200_000}))
    sender.send(root)

    settle()

    shown = get(agent, root)
    assert (shown["span_count"], shown["spans"][0]["name"], shown["truncated"]) == (3, "root", True)
