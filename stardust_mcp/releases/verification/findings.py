"""From figures to verdicts. `final` is true for the last look of a verification."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from stardust_mcp.releases.verification.policy import Policy, Query
from stardust_mcp.releases.verification.statistics import (
    CERTAIN,
    LIKELY,
    ByOperation,
    Slowdown,
    chance_of_errors,
    slowdown,
)

READINGS_IN_A_ROW = 3  # over a query's limit, to fail before the end
_DOUBT = " With so few calls, that may be chance."


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    message: str
    figures: dict[str, Any] = field(default_factory=dict)


def overall(findings: Iterable[Finding]) -> Verdict:
    verdicts = {each.verdict for each in findings}
    if Verdict.FAILED in verdicts:
        return Verdict.FAILED
    return Verdict.PASSED if verdicts == {Verdict.PASSED} else Verdict.INCONCLUSIVE


def of_fetches(policy: Policy, calls: int, errors: int, *, final: bool) -> Finding:
    """Fetches that hang are few for that very reason, so at the end a few are enough to fail."""
    enough = replace(policy, min_calls=1) if final else policy
    finding = _of_errors("urls", "fetches", enough, calls, errors, final=final)
    return finding if finding.verdict == Verdict.FAILED else _of_errors("urls", "fetches", policy, calls, errors)


def of_traced_errors(policy: Policy, new: ByOperation, *, final: bool) -> Finding:
    calls, errors = sum(each.total for each in new.values()), sum(each.errors for each in new.values())
    if not calls:
        cause = "it had none, sends no traces, or does not pass OTEL_RESOURCE_ATTRIBUTES on"
        return Finding(
            "traces", Verdict.INCONCLUSIVE, f"No traced call of the new version came: {cause}.", {"calls": 0}
        )
    return _of_errors("traces", "traced calls", policy, calls, errors, final=final)


def of_slowdown(policy: Policy, new: ByOperation, old: ByOperation, *, final: bool) -> Finding:
    """All operations together, and each alone: many quick calls must not hide one operation that became slow."""
    limit = policy.max_slowdown
    assert limit is not None
    shared = [name for name in new if name in old and new[name].successes > 0 and old[name].successes > 0]
    together = slowdown([(new[name], old[name]) for name in shared]) if shared else None
    if together is None or not _has_enough(together, policy):
        counts = {"calls": together.new_calls if together else 0, "old_calls": together.old_calls if together else 0}
        message = "Too few calls of the same operations to compare: {calls} new and {old_calls} old".format(**counts)
        return Finding("slowdown", Verdict.INCONCLUSIVE, f"{message}, of {policy.min_calls} each.", counts)
    for name in shared:
        alone = slowdown([(new[name], old[name])])
        if _has_enough(alone, policy) and alone.chance_at(limit) < CERTAIN:
            return _slowdown_finding(Verdict.FAILED, alone, limit, name)
    verdict = _verdict(together.factor > limit, together.chance_at(limit), final=final)
    return _slowdown_finding(verdict, together, limit)


def of_readings(query: Query, readings: Sequence[float | str], *, final: bool) -> Finding:
    """A reading is the query's highest value, or why there is none."""
    figures = {"source": query.source, "query": query.query, "max": query.max}
    if isinstance(last := readings[-1] if readings else "It has not been asked yet.", str):
        return Finding("query", Verdict.INCONCLUSIVE, last, figures | {"value": None})
    over = [not isinstance(each, str) and each > query.max for each in readings[-READINGS_IN_A_ROW:]]
    if not over[-1]:
        verdict = Verdict.PASSED
    else:
        verdict = Verdict.FAILED if final or sum(over) == READINGS_IN_A_ROW else Verdict.INCONCLUSIVE
    message = f"{query.query} is {last:g} at {query.source}; the limit is {query.max:g}."
    return Finding("query", verdict, message, figures | {"value": last if abs(last) < float("inf") else str(last)})


def _of_errors(check: str, noun: str, policy: Policy, calls: int, errors: int, *, final: bool = False) -> Finding:
    rate, limit = 100 * errors / max(calls, 1), policy.max_error_rate
    message = f"{errors} of {calls} {noun} failed ({rate:.3g}%; the limit is {limit:g}%)."
    if calls < policy.min_calls:
        verdict, message = Verdict.INCONCLUSIVE, f"{message} That is too few to judge: min_calls is {policy.min_calls}."
    else:
        verdict = _verdict(rate > limit, chance_of_errors(errors, calls, limit / 100), final=final)
        message += _DOUBT if verdict == Verdict.INCONCLUSIVE else ""
    figures = {"calls": calls, "errors": errors, "error_rate": round(rate, 2), "max_error_rate": limit}
    return Finding(check, verdict, message, figures)


def _verdict(is_over: bool, chance: float, *, final: bool) -> Verdict:
    if not is_over:
        return Verdict.PASSED
    return Verdict.FAILED if chance < (LIKELY if final else CERTAIN) else Verdict.INCONCLUSIVE


def _has_enough(compared: Slowdown, policy: Policy) -> bool:
    return min(compared.new_calls, compared.old_calls) >= policy.min_calls


def _slowdown_finding(verdict: Verdict, compared: Slowdown, limit: float, operation: str | None = None) -> Finding:
    figures = {
        "operation": operation,
        "calls": compared.new_calls,
        "old_calls": compared.old_calls,
        "ms": round(compared.new_ms, 1),
        "old_ms": round(compared.old_ms, 1),
        "slowdown": round(compared.factor, 2),
        "max_slowdown": limit,
    }
    message = (
        f"{f'Calls of {operation}' if operation else 'Its calls'} take {compared.factor:.3g} times as long as the old "
        f"version's ({compared.new_ms:.1f} ms against {compared.old_ms:.1f}; the limit is {limit:g} times)."
    )
    return Finding("slowdown", verdict, message + (_DOUBT if verdict == Verdict.INCONCLUSIVE else ""), figures)
