"""A release job, a start or a stop, as its approver sees it and as the record of changes keeps it."""

from collections import defaultdict
from collections.abc import Sequence

from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.recording import ChangeDraft
from stardust_mcp.core.previews import Preview, PreviewPart
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.releases import downtime
from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.models import Install, Job, Step, Version
from stardust_mcp.releases.verification import steps as verification

REVERTER = "release"

Kind = Step.Kind
_BY_RUNNING = {True: "running", False: "stopped"}


def show(job: Job, steps: Sequence[Step]) -> Preview:
    """From the database alone: for a push, it is called under the queue's lock."""
    versions = dict.fromkeys(step.version for step in steps if step.version)
    parts = [PreviewPart(f"Version {each}", _commit_of(each)) for each in versions]
    parts.append(PreviewPart("Steps", _describe_steps([step for step in steps if step.kind != Kind.VERIFY])))
    parts += [_release_command(step.install) for step in steps if step.kind == Kind.RELEASE and step.install]
    if promise := verification.announce(steps):
        parts.append(PreviewPart("Verification", promise))
    notes = [
        *downtime.describe(steps),
        *([f"It starts with config version {job.config_version}."] if job.config_version else []),
        *job.warnings.splitlines(),
        *filter(None, [why_not := _why_no_undo(job, steps)]),
    ]
    return Preview(_summary(job), [*parts, *([PreviewPart("Notes", "\n".join(notes))] if notes else [])], not why_not)


def draft(job: Job, steps: Sequence[Step], reverts: Change | None = None) -> ChangeDraft | None:
    """A build alone changes nothing that runs."""
    nodes = dict.fromkeys(step.node for step in steps if step.install)
    if not nodes:
        return None
    summary = f"Revert of change {reverts.pk}: {_summary(job)}" if reverts else _summary(job)
    reverter = "" if job.kind == Job.Kind.RESTART else REVERTER
    change = Change(kind=job.kind, summary=summary, app=job.app, reverter=reverter, reverts=reverts)
    return ChangeDraft(change, [NodeChange(node=node) for node in nodes])


def complete(job: Job) -> None:
    """Stores what the steps found and did. Only now is it known what each node ran, and what a pipeline built."""
    lines: dict[int | None, list[str]] = defaultdict(list)
    for step in done_steps(job):
        assert step.install is not None
        before, after = _before_and_after(step)
        name = step.install.deploy.name
        lines[step.node_id] += [f" {name}: {after}"] if before == after else [f"-{name}: {before}", f"+{name}: {after}"]
        if step.kind == Kind.DEPLOY and step.before and PreviousState.of(step).version_id is None:
            Change.objects.filter(job=job).update(reverter="")
    shares = list(NodeChange.objects.filter(change__job=job, node__in=lines))
    for share in shares:
        share.diff = "\n".join(lines[share.node_id])
    NodeChange.objects.bulk_update(shares, ["diff"], batch_size=100)


def done_steps(job: Job) -> list[Step]:
    kinds = (Kind.DEPLOY, Kind.START, Kind.STOP)
    steps = job.steps.filter(status=Step.Status.SUCCESS, kind__in=kinds, install__isnull=False)
    return list(steps.select_related("install__deploy", "install__version", "version", "node").defer("log"))


def version_before(step: Step) -> Version | None:
    """A step that only installed again what ran already keeps no earlier state."""
    if not step.before:
        return step.version
    return Version.objects.filter(pk=PreviousState.of(step).version_id or 0).first()


def _before_and_after(step: Step) -> tuple[str, str]:
    if step.kind == Kind.DEPLOY:
        return str(version_before(step) or "no version"), str(step.version)
    return _BY_RUNNING[bool(step.result and step.result["was_running"])], _BY_RUNNING[step.kind == Kind.START]


def _summary(job: Job) -> str:
    if job.pipeline:
        return f"Run of the pipeline {job.pipeline}"
    what = job.app if job.kind in Job.APP_KINDS else job.deploy
    return f"{job.get_kind_display().capitalize()} of {what} {job.version or ''}".strip()


def _why_no_undo(job: Job, steps: Sequence[Step]) -> str:
    if job.kind == Job.Kind.RESTART:
        return "A restart has no undo of its own."
    if not any(step.install for step in steps):
        return "It only builds a version, which stays."
    first = [
        str(step.node) for step in steps if step.kind == Kind.DEPLOY and step.install and not step.install.version_id
    ]
    return f"It cannot be undone: there is no earlier version on {', '.join(first)}." if first else ""


def _release_command(install: Install) -> PreviewPart:
    title = f"Release command: once, on {install.node}, before any node switches. No rollback undoes it"
    return PreviewPart(title, current_masker().text(install.deploy.release_command), "script")


def _commit_of(version: Version) -> str:
    if not version.commit_time:
        claimed = f"\nThe uploader says that it is commit {version.commit_id}." if version.commit_id else ""
        return f"Uploaded by {version.created_by}, SHA-256 {version.sha256[:12]}{claimed}"
    return f"Commit {version.commit_id}\n{version.commit_log}"


def _describe_steps(steps: Sequence[Step]) -> str:
    """One line for all the nodes that have the same ahead of them."""
    nodes = defaultdict(list)
    for step in steps:
        nodes[_describe_step(step, step.install)].append(str(step.node))
    return "\n".join(f"{what}: {', '.join(names)}" for what, names in nodes.items())


def _describe_step(step: Step, install: Install | None) -> str:
    verb = step.get_kind_display().capitalize()
    if install is None:
        return verb
    if step.kind == Kind.REVERT:
        return "Leave as it is"
    if step.kind == Kind.RELEASE:
        return "Run the release command"
    if step.kind == Kind.DEPLOY:
        return f"{verb} {step.version or 'the new build'} in place of {install.version or 'nothing'}"
    return f"{verb} {install.deploy}, which was last seen {install.get_state_display()}"
