"""The step that watches a new version, and fails the job if that is bad. It changes nothing on a node."""

import time
from typing import Any

from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases import installs
from stardust_mcp.releases.models import Install, Step
from stardust_mcp.releases.verification import findings, rejections, steps, telemetry
from stardust_mcp.releases.verification.fetches import Fetches
from stardust_mcp.releases.verification.findings import Finding, Verdict
from stardust_mcp.releases.verification.policy import Query
from stardust_mcp.releases.verification.traced_calls import TracedCalls

MAX_WARM_UP_SECONDS = 30
HEALTH_ATTEMPTS = 3
# A start is slow until caches fill, and a query's range still covers the old version. So these cannot fail at once.
_AFTER_WARM_UP = ("slowdown", "query")


class Verifier:
    def __init__(self, context: StepContext) -> None:
        self.context, self.policy = context, steps.policy_of(context.step)
        installed = context.job.steps.filter(kind=Step.Kind.DEPLOY, status=Step.Status.SUCCESS)
        self.done = list(installed.select_related("version").defer("log"))
        self.installs = list(installs.loaded().filter(pk__in=installed.values("install")))
        if not self.installs or (version := self.done[0].version) is None:
            raise Failed("The version or its targets were removed meanwhile.")
        self.version = version
        self.fetches = Fetches(self.policy, self.installs, context.connector)
        self.traced = TracedCalls(self.policy, self.installs, self.done)
        self.readings: dict[Query, list[float | str]] = {query: [] for query in self.policy.queries}
        self.began = time.monotonic()

    def run(self) -> str:
        self.context.log(f"> watch version {self.version} for {self.policy.seconds} s\n{self.policy.describe()}")
        found = self._watch()
        if findings.overall(found) != Verdict.FAILED:
            found += self._check_health()
        verdict = findings.overall(found)
        self._save(verdict, found)
        self.context.log("\n".join(f"{each.check}: {each.verdict}. {each.message}" for each in found))
        reasons = " ".join(each.message for each in found if each.verdict == verdict)
        if verdict == Verdict.PASSED:
            return f"Version {self.version} passed. {reasons}"
        if verdict == Verdict.FAILED:
            rejections.reject_after_failure(self.context, self.done, f"It failed verification. {reasons}")
            raise Failed(f"Version {self.version} failed verification. {reasons}")
        message = f"The verification after the {self.context.step.spec['after']} was inconclusive. {reasons}"
        if self.policy.inconclusive == "fail":
            raise Failed(f"{message} The set has `inconclusive: fail`.")
        self.context.warn(message)
        return message

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self.began

    def _watch(self) -> list[Finding]:
        """Looks once a second, or so often that each node gets its turn, until the time is up or a check has failed."""
        seconds = self.policy.seconds
        interval, warm_up = min(1, seconds / len(self.installs)), min(seconds / 2, MAX_WARM_UP_SECONDS)
        next_reading = warm_up
        while True:
            next_look = min(self._elapsed + interval, seconds)
            final = self._elapsed >= seconds
            if self.policy.urls:
                self.fetches.make_round()
            if final or self._elapsed >= next_reading:
                self._read_queries()
                next_reading = self._elapsed + min(seconds / 10, 15)
            self._stop_if_cancelled()
            found = self._findings(final=final)
            due = [each for each in found if self._elapsed >= warm_up or each.check not in _AFTER_WARM_UP]
            if final or findings.overall(due) == Verdict.FAILED:
                return due
            self._save(None, found)
            self._stop_if_cancelled(wait=next_look - self._elapsed)

    def _findings(self, *, final: bool) -> list[Finding]:
        return [
            *([self.fetches.finding(final=final)] if self.policy.urls else []),
            *self.traced.findings(final=final),
            *(findings.of_readings(query, readings, final=final) for query, readings in self.readings.items()),
        ]

    def _read_queries(self) -> None:
        project_id = self.installs[0].deploy.app.project_id
        for query, readings in self.readings.items():
            self._stop_if_cancelled()
            promql = query.query.replace("{version}", self.version.name)
            try:
                readings.append(telemetry.current().highest_value(project_id, query.source, promql))
            except Failure as failure:
                readings.append(failure.message)

    def _check_health(self) -> list[Finding]:
        """An app that has crashed sends no spans, and that must not pass for a quiet hour."""
        found = []
        for install in self.installs:
            for attempt in range(HEALTH_ATTEMPTS):
                self._stop_if_cancelled(wait=min(attempt, 1))
                status = installs.try_probe(install, self.context.cancelled)
                self._stop_if_cancelled()
                if isinstance(status, str) or status.healthy:
                    break
            under_lease(self.context.job, installs.record, install, status)
            if install.state == Install.State.UNKNOWN:
                found = [Finding("health", Verdict.INCONCLUSIVE, f"{install.node} was not checked. {install.detail}")]
            elif install.state != Install.State.HEALTHY:
                return [
                    Finding("health", Verdict.FAILED, f"It is no longer healthy on {install.node}. {install.detail}")
                ]
            elif install.crashes:  # counted since this job started it
                message = f"It has crashed on {install.node} since it was installed there, and was started again."
                return [Finding("health", Verdict.FAILED, message, {"crashes": install.crashes})]
        return found

    def _stop_if_cancelled(self, wait: float = 0) -> None:
        if self.context.cancelled.wait(max(wait, 0)):
            raise Failed("It was stopped before it had a verdict.")

    def _save(self, verdict: Verdict | None, found: list[Finding]) -> None:
        result = {
            "after": self.context.step.spec["after"],
            "verdict": verdict,
            "seconds": round(self._elapsed),
            "checks": [self._describe(each) for each in found],
        }
        self.context.save(result=result)

    def _describe(self, finding: Finding) -> dict[str, Any]:
        described = {"check": finding.check, "verdict": finding.verdict, "message": finding.message, **finding.figures}
        texts = {key: described[key] for key in ("message", "query", "operation") if described.get(key)}
        return described | {key: self.context.connector.redact(text) for key, text in texts.items()}
