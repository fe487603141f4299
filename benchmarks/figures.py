"""Taking figures in interleaved rounds, and printing them beside their targets."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    what: str
    value: float
    unit: str
    basis: str = ""  # the measurements behind a ratio
    at_least: float | None = None
    at_most: float | None = None

    @property
    def holds(self) -> bool:
        return (self.at_least or 0) <= self.value <= (self.at_most or float("inf"))

    def __str__(self) -> str:
        target = f"≥ {self.at_least:g}" if self.at_least else f"≤ {self.at_most:g}" if self.at_most else ""
        verdict = target and ("holds" if self.holds else "MISSED")
        return f"{self.what:<58} {self.value:>9,.2f} {self.unit:<8} {target:<8} {verdict:<7} {self.basis}".rstrip()


def interleaved(contenders: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Each in turn, so that a slow spell of the machine hits them alike. A first round warms up, and is dropped."""
    taken = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds + 1)]
    return {name: [each[name] for each in taken[1:]] for name in contenders}


def median_ms(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    timed = {name: lambda work=work: milliseconds(work) for name, work in contenders.items()}
    return {name: statistics.median(times) for name, times in interleaved(timed, rounds).items()}


def milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def progress(message: str) -> None:
    print(f"… {message}", file=sys.stderr, flush=True)


def show(figures: Iterable[Figure]) -> None:
    for figure in figures:
        print(figure, flush=True)
