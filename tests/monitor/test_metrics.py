"""monitor_query, on a real Prometheus."""

import json
import time
from datetime import UTC, datetime

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.monitor.metrics import prometheus as client
from tests.support import rows
from tests.support.agent import Agent
from tests.support.prometheus import Prometheus

END = int(time.time()) // 60 * 60
HOUR = range(END - 3600, END + 1, 15)
SPIKE = END - 3600 + 101 * 15


def at(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


THE_HOUR = {"start": at(END - 3600), "end": at(END)}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    history = {
        'node_load1{instance="web-1"}': [(each, 1 / 3) for each in HOUR],
        'node_load1{instance="web-2"}': [(each, 50 if each == SPIKE else 0.25) for each in HOUR],
        **{f'queue_length{{queue="q{n}"}}': [(each, n) for each in HOUR] for n in range(30)},
        **{f"app_counter_{n}": [(END, n)] for n in range(120)},
    }
    flags = ["--query.lookback-delta=1h"]  # END is when the tests were collected, which may be long ago by now
    with Prometheus(tmp_path_factory.mktemp("prometheus"), history, flags) as started:
        yield started


@pytest.fixture
def source(db, prometheus):
    return prometheus.source()


@pytest.fixture
def query(source):
    agent = Agent(source.project)
    return lambda promql, **params: agent.invoke("monitor_query", query=promql, **params)


def test_an_instant_query_gives_the_values_at_one_moment_highest_first(query, source):
    found = query("node_load1", end=at(SPIKE))

    assert found["series"][0] == {
        "labels": {"__name__": "node_load1", "instance": "web-2"},
        "last": 50,
        "min": 50,
        "max": 50,
        "points": [[at(SPIKE), 50]],
    }
    assert (found["total"], found["truncated"], "message" in found) == (2, False, False)
    assert [each["last"] for each in query("node_load1")["series"]] == [0.333333, 0.25]
    assert [each["last"] for each in query("sort(node_load1)")["series"]] == [0.25, 0.333333]
    assert f"metric_source:{source.pk}" in Entry.objects.last().resources


@pytest.mark.parametrize(("step", "points"), [(None, 31), ("10m", 7), (600, 7), ("600", 7), ("", 31)])
def test_a_range_has_a_point_for_each_step(query, step, points):
    found = query('node_load1{instance="web-1"}', **THE_HOUR, step=step)

    (series,) = found["series"]
    assert (len(series["points"]), found["truncated"]) == (points, False)
    assert (series["points"][0][0], series["points"][-1][0]) == (THE_HOUR["start"], THE_HOUR["end"])


def test_an_empty_value_for_each_unused_parameter_changes_nothing(query):
    unused = dict.fromkeys(("source_id", "keyword", "start", "end", "step", "max_series"), "")
    assert [each["last"] for each in query("node_load1", **unused)["series"]] == [0.333333, 0.25]


def test_a_range_that_the_default_step_does_not_divide_still_ends_at_its_end(query):
    (series,) = query("time()", start=at(END - 100), end=at(END))["series"]
    assert series["last"] == END


def test_points_are_thinned_but_a_spike_stays(query):
    found = query("node_load1", **THE_HOUR, step=15)

    spiky = found["series"][0]
    assert (spiky["min"], spiky["max"], spiky["last"]) == (0.25, 50, 0.25)
    assert [at(SPIKE), 50] in spiky["points"]
    assert spiky["points"] == sorted(spiky["points"])
    assert (spiky["points"][0][0], spiky["points"][-1][0]) == (THE_HOUR["start"], THE_HOUR["end"])
    assert len(spiky["points"]) <= 120
    assert (found["truncated"], "at most 120 of its points" in found["message"]) == (True, True)


def test_series_are_capped_and_the_cut_is_said(query):
    found = query("queue_length", **THE_HOUR, step=15)

    assert [each["last"] for each in found["series"]] == list(range(29, 9, -1))
    assert (found["total"], "20 of 30 series" in found["message"]) == (30, True)
    assert len(json.dumps(found, separators=(",", ":"))) < 10_000
    assert len(query("queue_length", max_series=30)["series"]) == 30


@pytest.mark.parametrize(
    ("promql", "last"),
    [("1/0", "+Inf"), ("-1/0", "-Inf"), ("vector(0/0)", "NaN"), ("123456789.25", 123456789), ("1e300", 1e300)],
)
def test_scalars_and_values_that_json_cannot_say(query, promql, last):
    (series,) = query(promql)["series"]
    assert (series["last"], series["min"], series["max"]) == (last, last, last)


def test_nan_is_neither_the_lowest_nor_the_highest(query):
    (series,) = query(f"sqrt(vector(time() - {END - 16}))", start=at(END - 32), end=at(END), step=16)["series"]
    assert ([value for _, value in series["points"]], series["min"], series["max"]) == (["NaN", 0, 4], 0, 4)


def test_a_range_selector_gives_the_samples_themselves(query):
    (series,) = query('node_load1{instance="web-2"}[20s]', end=at(SPIKE))["series"]
    assert series["points"] == [[at(SPIKE - 15), 0.25], [at(SPIKE), 50]]


def test_a_long_label_is_masked_before_it_is_cut(query):
    value = "x" * 500 + " password=" + "hunter2" * 30
    (series,) = query(f'label_replace(vector(1), "note", "{value}", "", "")')["series"]
    assert ("hunter2" in series["labels"]["note"], "characters cut" in series["labels"]["note"]) == (False, True)


@pytest.mark.parametrize(
    ("params", "kind", "words"),
    [
        ({"query": "rate(node_load1"}, "invalid_params", "parse error: unclosed left parenthesis"),
        ({"query": "up", "start": "1h", "step": "soon"}, "invalid_params", 'cannot parse "soon" to a valid duration'),
        ({"query": "up", "start": "7d", "step": 1}, "invalid_params", "exceeded maximum resolution"),
        ({"query": "node_load1 + on() queue_length"}, "failed", "many-to-many matching not allowed"),
        ({"query": '"text"'}, "invalid_params", "a string"),
        ({"query": "up", "step": 15}, "invalid_params", "give 'start' too"),
        ({"query": "up", "keyword": "up"}, "invalid_params", "either"),
        ({"query": "up", "start": "1h", "end": "2h"}, "invalid_params", "is later than 'end'"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(source, params, kind, words):
    refused = Agent(source.project).refusal("monitor_query", **params)
    assert (refused.kind, words in refused.message) == (kind, True), refused


def test_a_huge_answer_is_refused(source, monkeypatch):
    monkeypatch.setattr(client, "MAX_ANSWER_BYTES", 2**20)
    refused = Agent(source.project).refusal("monitor_query", query="queue_length", **THE_HOUR, step=1)
    assert "over 1 MiB" in refused.message


def test_an_empty_answer_says_why(query):
    assert "no metric 'node_laod1'. Did you mean 'node_load1'?" in query("sum by (a) (rate(node_laod1[5m]))")["message"]
    for promql in (
        'node_load1{instance="web-9", job!~"a}b"} offset 5m # none',
        "max without (instance) (node_load1) > 1e3 AND on (queue) queue_length",
        "max_over_time(node_load1[5m:1m] @ 100) * ignoring (a) group_left queue_length",
    ):
        assert query(promql)["message"].startswith("No series matches: a label"), promql


def test_a_keyword_finds_metric_names(source):
    def names(**params):
        return Agent(source.project).invoke("monitor_query", **params)

    assert names(keyword="LOAD node")["metrics"] == ["node_load1"]
    assert "Did you mean 'queue_length'" in names(keyword="queue lenght")["message"]
    everything = names()
    assert (len(everything["metrics"]), "100 of 122" in everything["message"]) == (100, True)


def test_the_source_may_be_left_out_while_the_token_sees_only_one(source, prometheus):
    agent, bank = Agent(source.project), rows.project("bank")
    prometheus.source("theirs", project=bank)
    second = prometheus.source("second", enable=False)
    assert agent.invoke("monitor_query", query="1")["source_name"] == "prometheus"
    assert "is disabled" in agent.refusal("monitor_query", source_id="second", query="1").message

    second.enable = True
    second.save()
    assert agent.refusal("monitor_query", query="1").message.endswith("such as: prometheus, second.")
    assert agent.invoke("monitor_query", source_id="Second", query="1")["source_id"] == second.pk
    assert agent.refusal("monitor_query", source_id="theirs", query="1").kind == "forbidden"


def test_only_a_grant_on_the_project_covers_its_source(source):
    narrow = Agent(rows.local_node(), rows.app(), level="shell")
    assert narrow.refusal("monitor_query", source_id=source.pk, query="1").kind == "forbidden"
    assert "No metric source is in your scope" in narrow.refusal("monitor_query", query="1").message


def test_the_admins_button_tests_a_source(source, admin_client):
    page = admin_client.post(f"/admin/monitor/metricsource/{source.pk}/test/", follow=True)
    assert "It answers, and has 122 metric names." in page.text
