"""What a search makes of a line: its pattern, its time, and whether it matches."""

import re
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stardust_mcp.core.masking import MASK
from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.remote.log_search.grep import Grep
from stardust_mcp.remote.log_search.patterns import Example, PatternTable, pattern_of
from stardust_mcp.remote.log_search.times import LineClock


@pytest.mark.parametrize(
    "lines",
    [
        ("2024-03-01T12:00:00.123Z took 15ms", "2024-12-31 23:59:59,9+01:00 took 1.5s"),
        ("Feb 29 23:59:59 alpha sshd[7]: failed", "Mar  1 00:00:00 web-2 sshd[81]: failed"),
        ("[Thu Feb 29 23:59:59.1 2024] failed", "[Fri Mar 01 00:00:00.2 2024] failed"),
        ("10.0.0.1 [29/Feb/2024:23:59:59 +0000] GET /o/1", "10.2.3.44 [01/Mar/2024:00:00:00 -0500] GET /o/99"),
        ("job 123e4567-e89b-12d3-a456-426614174000 lost", "job deadbeef-abcd-4fff-beef-abcdefabcdef lost"),
        ("commit 0123456 by order_7", "commit fedcbaf by order_x81k"),
        ('request_id=kqzpw {"userId": "bob"}', 'request_id=a8-Zk {"userId": "17"}'),
        ("balance -5", "balance 12"),
        ("\x1b[31mERROR\x1b[0m  late", "ERROR late"),
    ],
)
def test_lines_that_differ_in_times_numbers_and_ids_are_one_pattern(lines):
    assert pattern_of(lines[0]) == pattern_of(lines[1])


@pytest.mark.parametrize(
    "lines",
    [
        ("12:00:00 error app[1]: late", "12:00:00 info app[1]: late"),
        ("connect to 10.0.0.1: refused", "connect to 10.0.0.1: timed out"),
        ("bad feed 1", "bad face 1"),
        ("valid=true", "valid=false"),
    ],
)
def test_other_differences_count(lines):
    assert pattern_of(lines[0]) != pattern_of(lines[1])


def test_a_nodes_own_name_in_syslog_is_left_out():
    assert pattern_of("Mar  1 00:00:00 Alpha sudo: no", "Alpha") == pattern_of("Mar  1 00:00:00 b1-x sudo: no", "b1-x")


def test_a_frequent_pattern_survives_a_flood_of_rare_ones():
    table = PatternTable(10)
    for number in range(100):
        for text in (f"rare {number}", *["late"] * 2 * (number >= 50)):
            (table.get(text) or table.start(text, Example(text))).add(1, None, None)
    assert len(table) <= 10
    assert table["late"].count == 100
    assert table.dropped_lines + sum(pattern.count for pattern in table.values()) == 200


@pytest.mark.parametrize(
    "line",
    [
        "2024-03-01T12:00:00.5Z expires 2030-01-01T00:00:00Z",
        "2024-03-01T07:00:00-0500 host app[1]: x",
        "2024-03-01 12:00:00.123 UTC [1] LOG",
        "2024-03-01 14:00:00,123 in the node's zone",
        "2024/03/01 14:00:00 [error] 1#1",
        '10.0.0.1 - - [01/Mar/2024:13:00:00 +0100] "GET /?at=2020-01-01T00:00:00"',
        "1:M 01 Mar 2024 14:00:00.1 * Ready",
        "[Fri Mar 01 14:00:00.1 2024] [core:error]",
        '{"level":"error","ts":1709294400.25}',
        '{"level":50,"time":1709294400250}',
    ],
)
def test_the_time_of_a_line(line):
    assert LineClock("+0200").time_of(line) == datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("form", ["%b %d %H:%M:%S host x", "E%m%d %H:%M:%S.000 1 x.go"])
@pytest.mark.parametrize("days", [0, 300])
def test_a_time_without_a_year_is_the_latest_that_is_past(form, days):
    moment = datetime.now(UTC) - timedelta(days=days)
    assert LineClock().time_of(moment.strftime(form)) == int(moment.timestamp())


@pytest.mark.parametrize("line", ["no time", "2024-13-45 99:00:00 x", "0000-01-01T00:00:00Z", "order 1709294400"])
def test_a_line_without_a_time(line):
    assert LineClock().time_of(line) is None


@pytest.mark.parametrize(
    ("expression", "terms"),
    [
        ("ERROR|timed out", ["ERROR", "timed out"]),
        (r"^\S+ (WARN|FATAL) .*db", ["WARN", "FATAL"]),
        (r'" 5\d{2} ', ['" 5[0123456789][0123456789] ']),
        (r"a\.b(c)?", [r"a\.b"]),
        ("error|.", []),
    ],
)
def test_what_the_node_looks_for(expression, terms):
    assert Grep(expression, mask=MASK).terms == terms


PIECES = st.sampled_from([*"ab1.|?*+^$", "(", ")", "(?i:", "(?!", "{2}", "{0}", "{1,2}", "[ab]", "[^a]", r"\d", r"\."])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=7).map("".join), st.lists(st.text("abA1.", max_size=5), min_size=10))
def test_the_node_lets_every_matching_line_through(expression, lines):
    try:
        grep = Grep(expression, mask=MASK)
    except InvalidParams:
        return
    terms = re.compile("|".join(grep.terms), re.IGNORECASE * grep.ignore_case)
    assert [line for line in lines if re.search(expression, line) and not terms.search(line)] == []


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("(a", "missing \\)"), ("*a", "nothing to repeat"), ("a{99999999999}", "too large"), ("(" * 999, "too deeply")],
    ids=["bracket", "repeat", "count", "depth"],
)
def test_what_is_no_expression_is_refused_with_the_cause(expression, cause):
    with pytest.raises(InvalidParams, match=f"not a regular expression: .*{cause}"):
        Grep(expression, mask=MASK)


def test_an_expression_that_backtracks_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr("stardust_mcp.remote.log_search.grep._CPU_SECONDS", 0.2)
    with closing(Grep("(a+)+$", mask=MASK)) as grep:
        assert grep.matches(["b", "aa"], time.monotonic() + 60) == [1]
        for _ in range(2):  # as the next node's thread would
            with pytest.raises(InvalidParams, match="backtracks too much"):
                grep.matches(["a" * 100 + "!"], time.monotonic() + 60)
