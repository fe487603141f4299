"""Fetching a policy's URLs from the nodes. A fetch passes as a health check does."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from stardust_mcp.fleet.targets import target_of
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases.models import Install
from stardust_mcp.releases.node import health
from stardust_mcp.releases.verification import findings
from stardust_mcp.releases.verification.findings import Finding, Verdict
from stardust_mcp.releases.verification.policy import Policy
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.output import Capture, decode
from stardust_mcp.remote.shell import Script, join, sh

MIN_PER_ROUND, MAX_PER_ROUND = 5, 50

# A round ends early once it has taken a second or two, so that a URL that hangs does not hold up the other checks.
_ROUND = """command -v curl >/dev/null || command -v wget >/dev/null || command -v python3 >/dev/null ||
  { echo 'it has no curl, wget or python3' >&2; exit 1; }
enough=$(($(date +%s) + 2))
for number in @numbers@; do
  if why=$(fetch "$number"); then echo ok; else printf 'failed %s\\n' "$why" | head -n 1 | cut -c 1-200; fi
  [ "$(date +%s)" -lt "$enough" ] || break
done"""


class Fetches:
    """Each round is on the next node, beginning with the one that was changed last."""

    def __init__(self, policy: Policy, installs: Sequence[Install], connector: Connector) -> None:
        self.policy, self.connector = policy, connector
        self.calls = self.errors = 0
        self._installs = cycle(installs[::-1])
        self._made: dict[str, int] = {}  # by node
        self._unreached: dict[str, str] = {}
        self._last_error = ""
        # With room to spare, for a node that is slow.
        self._per_round = min(max(math.ceil(2 * policy.min_calls / policy.seconds), MIN_PER_ROUND), MAX_PER_ROUND)

    def make_round(self) -> None:
        install, urls = next(self._installs), self.policy.urls
        node = install.node.name
        numbers = [(self._made.get(node, 0) + turn) % len(urls) for turn in range(self._per_round)]
        try:
            outcomes = self._fetch(install, numbers)
        except Failure as failure:  # it says nothing about the version
            self._unreached[node] = failure.message
            return
        self._made[node] = self._made.get(node, 0) + len(outcomes)
        for number, outcome in zip(numbers, outcomes, strict=False):
            self.calls += 1
            if outcome != "ok":
                self.errors += 1
                self._last_error = f"{_address(urls[number], install)} on {node}: {outcome.removeprefix('failed ')}"

    def finding(self, *, final: bool) -> Finding:
        found = findings.of_fetches(self.policy, self.calls, self.errors, final=final)
        verdict, message = found.verdict, found.message
        if self._last_error:
            message += f" The last was {self._last_error.rstrip('.')}."
        if reasons := [reason for node, reason in self._unreached.items() if node not in self._made]:
            verdict = Verdict.FAILED if verdict == Verdict.FAILED else Verdict.INCONCLUSIVE
            message += f" Not every node could fetch. {reasons[0]}"
        return Finding(found.check, verdict, message, found.figures | {"nodes": len(self._made)})

    def _fetch(self, install: Install, numbers: list[int]) -> list[str]:
        if install.launch.port is None and any("{port}" in url for url in self.policy.urls):
            raise Failed(f"{install} has no port to put in place of {{port}}.")
        script = join(self._define_fetch(install), sh(_ROUND, numbers=[str(number) for number in numbers]))
        printed = Capture(0)  # our own lines, which masking must not alter
        timeout = self.connector.options.connect_timeout + 3 * health.FETCH_SECONDS
        done = self.connector.run(target_of(install.node), script, timeout=timeout, stdout=printed, max_bytes=500)
        done.check(f"fetch the URLs on {install.node}")
        return [line for line in decode(printed.data).split("\n") if line == "ok" or line.startswith("failed ")]

    def _define_fetch(self, install: Install) -> Script:
        checks = [health.check(replace(install.launch, health_check=url)) for url in self.policy.urls]
        cases = [sh("@number@)\n@check@\n;;", number=number, check=check) for number, check in enumerate(checks)]
        return sh("fetch() { case $1 in\n@cases@\nesac; }", cases=join(*cases))


def _address(url: str, install: Install) -> str:
    return url.replace("{port}", str(install.launch.port))
