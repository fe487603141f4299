"""How often a verification is wrong, by simulation. `-s` prints the rates that the manual gives."""

import math
import os
import random
from collections import Counter

import pytest

from stardust_mcp.releases.verification import findings
from stardust_mcp.releases.verification.policy import Policy, Query
from stardust_mcp.releases.verification.statistics import Calls, chance_of_errors

RUNS = int(os.environ.get("STARDUST_TEST_EXAMPLES", "200"))
LOOKS = 60
POLICY = Policy(max_error_rate=5, max_slowdown=2, min_calls=20)


def shares(verify_once, *case):
    """Of each verdict, in percent."""
    generator = random.Random(1)
    verdicts = Counter(verify_once(generator, *case).value for _ in range(RUNS))
    found = Counter({verdict: 100 * count / RUNS for verdict, count in verdicts.items()})
    print(case, dict(found))
    return found


def with_errors(generator, calls, percent):
    failed = [generator.random() < percent / 100 for _ in range(calls)]
    for look in range(1, LOOKS + 1):
        seen = failed[: calls * look // LOOKS]
        found = findings.of_traced_errors(POLICY, {"GET /": Calls(len(seen), sum(seen))}, final=look == LOOKS)
        if found.verdict == "failed":
            break
    return found.verdict


def with_slowdown(generator, calls, factor):
    def durations(median):  # one call in twenty takes five times the median
        return [median * generator.lognormvariate(0, 1) for _ in range(calls)]

    old, new = {"GET /": Calls.of(durations(50))}, durations(50 * factor)
    for look in range(LOOKS // 2, LOOKS + 1):
        seen = {"GET /": Calls.of(new[: calls * look // LOOKS])}
        found = findings.of_slowdown(POLICY, seen, old, final=look == LOOKS)
        if found.verdict == "failed":
            break
    return found.verdict


@pytest.mark.parametrize("calls", [30, 300])
def test_background_errors_are_tolerated_and_a_broken_version_is_caught(calls):
    assert shares(with_errors, calls, 1)["passed"] > 93
    assert shares(with_errors, calls, 2)["failed"] < 1
    assert shares(with_errors, calls, 5)["failed"] < 5  # about 1, but 200 runs scatter
    assert shares(with_errors, calls, 20)["failed"] > {30: 45, 300: 99}[calls]
    assert shares(with_errors, calls, 60)["failed"] == 100


@pytest.mark.parametrize("calls", [30, 300])
def test_scattered_durations_are_tolerated_and_a_slow_version_is_caught(calls):
    assert shares(with_slowdown, calls, 1)["passed"] > 97
    assert shares(with_slowdown, calls, 2)["failed"] < 3
    assert shares(with_slowdown, calls, 5)["failed"] > {30: 75, 300: 99}[calls]


@pytest.mark.parametrize(("errors", "calls", "rate"), [(2, 20, 0.05), (20, 20, 0.05), (70, 1000, 0.05), (9, 10, 0.5)])
def test_the_chance_of_errors_is_the_binomial_tail(errors, calls, rate):
    exact = sum(math.comb(calls, n) * rate**n * (1 - rate) ** (calls - n) for n in range(errors, calls + 1))
    assert chance_of_errors(errors, calls, rate) == pytest.approx(exact, rel=1e-9)


def test_another_mix_of_operations_is_no_slowdown_and_one_slow_operation_is():
    def judged(quick_calls, report_ms):
        old = {"ping": Calls.of([2] * 1000), "report": Calls.of([500] * 30)}
        new = {"ping": Calls.of([2] * quick_calls), "report": Calls.of([report_ms] * 30), "new": Calls.of([9000] * 50)}
        found = findings.of_slowdown(POLICY, new, old, final=True)
        return found.verdict, found.figures["operation"], found.figures["slowdown"]

    assert judged(quick_calls=1, report_ms=500) == ("passed", None, 1)
    assert judged(quick_calls=5000, report_ms=5000) == ("failed", "report", 10)


def test_too_few_calls_never_pass_and_only_hanging_fetches_fail_with_so_few():
    assert findings.of_traced_errors(POLICY, {"GET /": Calls(19, 0)}, final=True).verdict == "inconclusive"
    assert findings.of_traced_errors(POLICY, {"GET /": Calls(19, 19)}, final=True).verdict == "inconclusive"
    assert findings.of_fetches(POLICY, 19, 0, final=True).verdict == "inconclusive"
    assert findings.of_fetches(POLICY, 12, 12, final=False).verdict == "inconclusive"
    assert findings.of_fetches(POLICY, 12, 12, final=True).verdict == "failed"
    assert findings.of_fetches(Policy(max_error_rate=0), 500, 1, final=False).verdict == "failed"


@pytest.mark.parametrize(
    ("readings", "final", "verdict"),
    [
        ([2, 2, 0], True, "passed"),
        ([2, "down", 2, 2], False, "inconclusive"),
        ([0, 2, 2, 2], False, "failed"),
        ([0, 0, math.inf], True, "failed"),
        ([0, 0, "down"], True, "inconclusive"),
    ],
)
def test_a_query_fails_by_its_last_reading_or_by_three_in_a_row(readings, final, verdict):
    assert findings.of_readings(Query("prometheus", "errors", 1), readings, final=final).verdict == verdict
