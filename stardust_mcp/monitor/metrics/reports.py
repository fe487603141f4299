"""A source's answers, cut to what an agent can afford to read."""

import math
import re
from dataclasses import replace
from typing import Any

from stardust_mcp.core.masking import Masker
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import head_and_tail, storable
from stardust_mcp.monitor.metrics.prometheus import TIME_LIMIT, Answer, Point, Prometheus, Series
from stardust_mcp.protocol.arguments import suggest
from stardust_mcp.protocol.failures import Failure

MAX_POINTS = 240  # of all series together, although each keeps its first, last, lowest and highest
MAX_NAMES = 100
MAX_LABEL = 200
MAX_WARNINGS = 5
HINT_SECONDS = 3
QUERY_SECONDS = TIME_LIMIT + HINT_SECONDS

_SORTED = re.compile(r"\s*sort\w*\s*\(")
_NOT_A_METRIC = re.compile(
    r"""\#.* | "(?:\\.|[^"\\])*+" | '(?:\\.|[^'\\])*+' | `[^`]*+` | \{[^{}"'`]*+\} | \[[^][]*+\]
      | \b(?:by|without|on|ignoring|group_left|group_right)\s*+\([^()]*+\)""",
    re.VERBOSE | re.IGNORECASE,
)
_IDENTIFIER = re.compile(r"(?<![\w:.])[a-zA-Z_:][\w:]*+(?!\s*+\()", re.ASCII)
_KEYWORDS = {"and", "or", "unless", "bool", "offset", "atan2", "group_left", "group_right", "inf", "nan"}


def describe_answer(prometheus: Prometheus, promql: str, answer: Answer, max_series: int) -> dict[str, Any]:
    """The series that went highest come first, unless the query sorts them itself."""
    ranked = answer.series if _SORTED.match(promql) else sorted(answer.series, key=_peak, reverse=True)
    shown, masker, notes = ranked[:max_series], current_masker(), []
    points_each = max(MAX_POINTS // max(len(shown), 1), 4)
    if len(shown) < len(ranked):
        notes.append(f"Only {len(shown)} of {len(ranked)} series are shown. Narrow the query, or raise max_series.")
    if any(len(series.points) > points_each for series in shown):
        notes.append(
            f"A series shows at most {points_each} of its points, among them its lowest and highest. "
            "For more, ask for fewer series or a shorter range."
        )
    truncated = bool(notes)
    if not ranked and not answer.warnings:
        notes.append(_why_no_series(prometheus, promql))
    warnings = [_shortened(each, masker, 500) for each in answer.warnings[:MAX_WARNINGS]]
    return {
        **({"message": " ".join(notes)} if notes else {}),
        **({"warnings": warnings} if warnings else {}),
        "total": len(ranked),
        "truncated": truncated,
        "series": [_describe(series, points_each, masker) for series in shown],
    }


def describe_names(names: list[str], keyword: str) -> dict[str, Any]:
    words = keyword.lower().split()
    found = [name for name in names if all(word in name.lower() for word in words)]
    result = {
        "total": len(found),
        "truncated": len(found) > MAX_NAMES,
        "metrics": list(map(storable, found[:MAX_NAMES])),
    }
    if not names:
        return {"message": "This source holds no metrics.", **result}
    if not found:
        hint = suggest("_".join(words), names)
        return {"message": f"None of this source's {len(names)} metric names has all of these words.{hint}", **result}
    if len(found) > MAX_NAMES:
        return {"message": f"Only {MAX_NAMES} of {len(found)} names are shown. Add a word to keyword.", **result}
    return result


def _describe(series: Series, most_points: int, masker: Masker) -> dict[str, Any]:
    numbers = [point for point in series.points if not math.isnan(point[1])] or series.points
    lowest, highest = min(numbers, key=lambda point: point[1]), max(numbers, key=lambda point: point[1])
    points = _thinned(series.points, most_points, lowest, highest)
    return {
        "labels": {storable(name): _shortened(value, masker, MAX_LABEL) for name, value in series.labels.items()},
        "last": _number(series.points[-1][1]),
        "min": _number(lowest[1]),
        "max": _number(highest[1]),
        "points": [[f"{moment:%Y-%m-%dT%H:%M:%SZ}", _number(value)] for moment, value in points],
    }


def _thinned(points: list[Point], most: int, *kept: Point) -> list[Point]:
    if len(points) <= most:
        return points
    gaps = most - len(kept) - 1
    spread = [points[round(index * (len(points) - 1) / gaps)] for index in range(gaps + 1)]
    return sorted(dict([*spread, *kept]).items())


def _peak(series: Series) -> float:
    return max((value for _, value in series.points if not math.isnan(value)), default=-math.inf)


def _number(value: float) -> float | str:
    """Six significant digits, or all before the point. What JSON cannot say is written as Prometheus writes it."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    if abs(value) < 2**53 and (value.is_integer() or abs(value) >= 1e5):
        return round(value)
    return float(f"{value:.6g}")


def _shortened(text: str, masker: Masker, limit: int) -> str:
    return storable(head_and_tail(masker.text(text), limit))  # masked first, or half a secret would show


def _why_no_series(prometheus: Prometheus, promql: str) -> str:
    try:
        names = replace(prometheus, time_limit=HINT_SECONDS).metric_names()
    except Failure:
        return "No series matches."
    for name in _metrics_in(promql):
        if name not in names:
            return f"This source has no metric {name!r}.{suggest(name, names)} keyword finds the names."
    return (
        "No series matches: a label or a comparison rules them all out, nothing was scraped at that time, "
        "or a range such as [1m] holds fewer than the two samples that rate needs."
    )


def _metrics_in(promql: str) -> list[str]:
    """For a query that Prometheus has accepted. Twice, since a selector's braces are seen once its strings are gone."""
    bare = _NOT_A_METRIC.sub(" ", _NOT_A_METRIC.sub(" ", promql))
    return [name for name in _IDENTIFIER.findall(bare) if name.lower() not in _KEYWORDS]
