"""What a run of a runbook would do, and what reverting one would."""

import json
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.access.scope import Level, Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.recording import ChangeDraft
from stardust_mcp.core.crypto import digest_key
from stardust_mcp.core.previews import Preview, PreviewPart
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import head_and_tail
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.parallel import in_parallel
from stardust_mcp.fleet.targets import new_connector, targets_of
from stardust_mcp.jobs.locks import app_key, node_key
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.protocol.failures import Failure
from stardust_mcp.remote.target import Target
from stardust_mcp.runbooks import params, targets
from stardust_mcp.runbooks.invocation import Invocation
from stardust_mcp.runbooks.models import MODULE, Runbook
from stardust_mcp.runbooks.reports import NodeReport, ending_of, grouped
from stardust_mcp.runbooks.targets import RunTarget

PREVIEW_SECONDS = 20  # for an approver's preview, and the least for a dry run

_TITLES = {"script": "Script", "verify": "Checked with", "undo": "Undone with"}


@dataclass(frozen=True)
class RunbookPreview(JobPreview):
    runbook: Runbook
    invocation: Invocation
    request: str  # who asks, or what is reverted: only the same request can be a repeat
    reverts: Change | None = None

    @property
    def resolved(self) -> dict[str, Any]:
        called = self.invocation
        settings = {"timeout": called.timeout, "batch_size": called.batch_size, "secret_params": called.secret}
        return called.scripts | {"runs_on": self._places} | {key: each for key, each in settings.items() if each}

    @property
    def fingerprint(self) -> str:
        """Keyed, since it would otherwise confirm a guess at a secret value."""
        request = [self.job.spec, [step.target_key for step in self.steps], self.request]
        return salted_hmac("runbook job", json.dumps(request), digest_key().secret, algorithm="sha256").hexdigest()

    @property
    def affected(self) -> AffectedResources:
        return affected_by(self.runbook, self.job.app, self.nodes, self.resolved)

    @property
    def nodes(self) -> list[Node]:
        return list(dict.fromkeys(step.node for step in self.steps if step.node))

    @property
    def revertible(self) -> bool:
        return "undo" in self.invocation.scripts

    def show(self) -> Preview:
        called, mask = self.invocation, current_masker().text
        parts = [PreviewPart("Parameters", mask(self._variables))] if called.values else []
        if "preview" in called.scripts:
            for names, text in grouped(self.run_preview(PREVIEW_SECONDS)):
                parts.append(PreviewPart(f"Preview on {names}", text))
        scripts = ((title, called.scripts.get(which)) for which, title in _TITLES.items())
        parts += [PreviewPart(title, mask(script), "script") for title, script in scripts if script]
        verb, places = "Undo" if self.reverts else "Run", self._places
        where = ", ".join(places) if len(places) <= 5 else f"{len(places)} targets"
        return Preview(f"{verb} the runbook {called.name} on {where}", parts, self.revertible)

    def run_preview(self, seconds: float, cancelled: threading.Event | None = None) -> list[NodeReport]:
        """Runs the `preview` script on all nodes at once. Without one, it reaches no node."""
        if "preview" not in self.invocation.scripts:
            return [NodeReport.of(step, "pending") for step in self.steps]
        connector, deadline = new_connector(cancelled), time.monotonic() + seconds
        reached: dict[int | None, Target] = dict(
            zip((node.pk for node in self.nodes), targets_of(self.nodes), strict=True)
        )
        launches = [step.install.launch if step.install else None for step in self.steps]

        def look(index: int) -> NodeReport:
            step, left = self.steps[index], deadline - time.monotonic()
            if left <= 0:
                return NodeReport.of(step, "skipped", error="The time was up before its turn came.")
            try:
                done = self.invocation.run("preview", connector, reached[step.node_id], launches[index], timeout=left)
            except Failure as failure:
                return NodeReport.of(step, "failed", error=connector.redact(failure.message))
            error = "" if done.ok else f"The preview {ending_of(done)}."
            return NodeReport.of(step, "failed" if error else "succeeded", done.exit_code, done.stdout.text, error)

        reports = dict(in_parallel(look, range(len(self.steps))))
        return [reports[index] for index in sorted(reports)]

    def draft_change(self) -> ChangeDraft | None:
        level, called = Level(self.runbook.level), self.invocation
        if level == Level.READ and not self.reverts:
            return None
        # At `shell`, a value may be a command, which is not for every reader of the timeline.
        values = ", ".join(f"{name}={value}" for name, value in called.shown_values.items() if level < Level.SHELL)
        summary = f"{f'Revert of change {self.reverts.pk}: undo' if self.reverts else 'Runbook'} {called.name}"
        change = Change(
            kind="revert" if self.reverts else MODULE,
            summary=f"{summary}: {head_and_tail(current_masker().text(values), 300)}" if values else summary,
            app=self.job.app,
            diff=current_masker().text(f"{self._variables}\n{called.scripts['script']}".strip()),
            diff_level=level,
            reverter=MODULE if self.revertible else "",
            reverts=self.reverts,
        )
        return ChangeDraft(change, [NodeChange(node=node) for node in self.nodes])

    @property
    def _places(self) -> list[str]:
        return [str(step.install or step.node) for step in self.steps]

    @property
    def _variables(self) -> str:
        return "\n".join(f"{params.variable(name)}={value}" for name, value in self.invocation.shown_values.items())


def affected_by(
    runbook: Runbook, app: App | None, nodes: Sequence[Node], resolved: Mapping[str, Any] | None = None
) -> AffectedResources:
    """The caller needs a grant on the app, or else on each node. The runbook adds its own gate and approval."""
    granted, touched = ([app], nodes) if app else (nodes, [])
    return AffectedResources(granted, [*touched, runbook], resolved or {})


def run(runbook: Runbook, scope: Scope, given: Mapping[str, Any], named: Sequence[Node]) -> RunbookPreview:
    chosen, warnings = targets.choose(runbook, scope, named)
    preview = _preview(
        runbook, Invocation.of(runbook, given), runbook.app, chosen, f"{scope.actor.kind}:{scope.actor.id}"
    )
    preview.job.warnings = "".join(f"{line}\n" for line in warnings)
    return preview


def revert(change: Change, original: Invocation, chosen: Sequence[RunTarget]) -> RunbookPreview:
    """The undo script as it was at the run, with the run's values."""
    undoing = replace(original, scripts={"script": original.scripts["undo"]})
    return _preview(original.runbook_now(), undoing, change.app, chosen, change.label, change)


def jobs_of(runbook_id: int) -> QuerySet[Job]:
    """Its runs and their reverts, by the lock that each takes, and so under any name that it has had."""
    return Job.objects.filter(kind__in=Job.SCRIPT_KINDS, locks__contains=f"/{MODULE}:{runbook_id}\n")


def _preview(
    runbook: Runbook,
    called: Invocation,
    app: App | None,
    chosen: Sequence[RunTarget],
    request: str,
    reverts: Change | None = None,
) -> RunbookPreview:
    job = Job(kind=Job.Kind.REVERT if reverts else Job.Kind.RUNBOOK, app=app)
    job.title = f"Undo of {called.name}" if reverts else called.name
    job.spec = {"handler": MODULE, "invocation": asdict(called)}
    job.locks = list(dict.fromkeys(node_key(each.node.pk, f"{MODULE}:{runbook.pk}") for each in chosen))
    if app and runbook.level > Level.READ:  # so that no rollout switches the release under it
        job.locks.append(app_key(app.pk))
    kind = Step.Kind.REVERT if reverts else Step.Kind.RUN
    steps = [
        Step(kind=kind, node=each.node, install=each.install, batch=number // called.batch_size, needs_grant=not app)
        for number, each in enumerate(chosen)
    ]
    return RunbookPreview(job, steps, runbook, called, request, reverts)
