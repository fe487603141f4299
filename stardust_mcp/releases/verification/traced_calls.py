"""The new version's traced calls since the verification began, and the old version's in the hour before."""

from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.models import Install, Step, Version
from stardust_mcp.releases.verification import findings, labels, telemetry
from stardust_mcp.releases.verification.findings import Finding
from stardust_mcp.releases.verification.policy import Policy
from stardust_mcp.releases.verification.statistics import ByOperation, Calls

BASELINE = timedelta(hours=1)


class TracedCalls:
    def __init__(self, policy: Policy, installs: Sequence[Install], done: Sequence[Step]) -> None:
        """`done` are the steps that installed the new version on `installs`."""
        self.policy = policy
        self._app_id, self._began = installs[0].deploy.app_id, timezone.now()
        self._new = {label for each in installs for label in _labels(each.version_id, each.config_version)}
        before = {(state.version_id, state.config_version) for state in _replaced(done)}
        self._old = {label for release in before for label in _labels(*release)} - self._new
        self._earlier = telemetry.current().calls(self._app_id, self._new, self._began)

    def findings(self, *, final: bool) -> list[Finding]:
        policy, new, old = self.policy, self._new_calls(), self._old_calls()
        found = [findings.of_traced_errors(policy, new, final=final)] if new or old or policy.needs_traces else []
        if policy.max_slowdown and self._old:  # a first install has nothing to be slower than
            found.append(findings.of_slowdown(policy, new, old or self._unlabelled_calls(), final=final))
        return found

    def _new_calls(self) -> ByOperation:
        so_far = telemetry.current().calls(self._app_id, self._new, self._began)
        since = {name: calls - self._earlier.get(name, Calls()) for name, calls in so_far.items()}
        return {name: calls for name, calls in since.items() if calls.total > 0}

    def _old_calls(self) -> ByOperation:
        return telemetry.current().calls(self._app_id, self._old, self._began - BASELINE)

    def _unlabelled_calls(self) -> ByOperation:
        """An old version that was started before its set had `verify` has no label."""
        return telemetry.current().calls(self._app_id, [labels.UNLABELLED], self._began - BASELINE)


def _replaced(done: Sequence[Step]) -> list[PreviousState]:
    return [PreviousState.of(step) for step in done if step.before]


def _labels(version_id: int | None, config_version: int | None) -> list[str]:
    if version_id is None:
        return []
    return [
        labels.label(version_id, config_version),
        *Version.objects.filter(pk=version_id).values_list("name", flat=True),
    ]
