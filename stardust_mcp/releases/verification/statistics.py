"""Whether counts and durations prove that a limit is passed.

Each test gives the chance that a version exactly at the limit would look this bad or worse.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from statistics import NormalDist

# A verification looks every second, and each look is another chance of a false alarm. So those before the end ask more.
CERTAIN = 0.0001
LIKELY = 0.01
# Counted as one more deviation in each sample, so that a few calls that happen to agree prove little.
_PRIOR_VARIANCE = 0.5
_SHORTEST_MS = 1.0  # differences below it are noise


@dataclass(frozen=True)
class Calls:
    """The calls of one operation. The sums are over the logarithms of the successes' durations."""

    total: int = 0
    errors: int = 0
    log_sum: float = 0
    log_square_sum: float = 0

    def __sub__(self, earlier: "Calls") -> "Calls":
        return Calls(*(now - then for now, then in zip(astuple(self), astuple(earlier), strict=True)))

    @classmethod
    def of(cls, durations: Sequence[float], errors: int = 0) -> "Calls":
        """`durations` are those of the successes, in ms."""
        logs = [math.log(max(each, _SHORTEST_MS)) for each in durations]
        return cls(len(logs) + errors, errors, sum(logs), sum(each * each for each in logs))

    @property
    def successes(self) -> int:
        return self.total - self.errors

    @property
    def log_mean(self) -> float:
        return self.log_sum / self.successes

    @property
    def variance_of_log_mean(self) -> float:
        squared_deviations = max(self.log_square_sum - self.log_sum * self.log_mean, 0)
        return (squared_deviations + _PRIOR_VARIANCE) / self.successes**2


ByOperation = Mapping[str, Calls]


@dataclass(frozen=True)
class Slowdown:
    """Of geometric means, which one very slow call hardly moves."""

    new_calls: int
    old_calls: int
    new_ms: float
    old_ms: float
    standard_error: float  # of the factor's logarithm

    @property
    def factor(self) -> float:
        return self.new_ms / self.old_ms

    def chance_at(self, limit: float) -> float:
        return NormalDist().cdf(math.log(limit / self.factor) / self.standard_error)


def slowdown(pairs: Sequence[tuple[Calls, Calls]]) -> Slowdown:
    """A pair is one operation's new and old calls. Both are weighted by the new, so another mix is no slowdown."""
    calls = sum(new.successes for new, _ in pairs)
    weighted = [(new.successes / calls, new, old) for new, old in pairs]
    variance = sum(share**2 * (new.variance_of_log_mean + old.variance_of_log_mean) for share, new, old in weighted)
    return Slowdown(
        new_calls=calls,
        old_calls=sum(old.successes for _, old in pairs),
        new_ms=math.exp(sum(share * new.log_mean for share, new, _ in weighted)),
        old_ms=math.exp(sum(share * old.log_mean for share, _, old in weighted)),
        standard_error=math.sqrt(variance),
    )


def chance_of_errors(errors: int, calls: int, rate: float) -> float:
    """The exact binomial tail. For a count that is not over the rate it is large, and simply given as 1."""
    if errors <= calls * rate:
        return 1
    if rate == 0:
        return 0
    ways = math.lgamma(calls + 1) - math.lgamma(errors + 1) - math.lgamma(calls - errors + 1)
    chance = term = math.exp(ways + errors * math.log(rate) + (calls - errors) * math.log1p(-rate))
    for count in range(errors, calls):
        term *= (calls - count) / (count + 1) * rate / (1 - rate)
        if term <= chance * 1e-12:
            break
        chance += term
    return chance
