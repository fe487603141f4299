"""The previews of release jobs: which steps each kind has."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from django.db.models import Q, QuerySet

from stardust_mcp.catalog.models import App
from stardust_mcp.changes.models import Change
from stardust_mcp.changes.recording import ChangeDraft
from stardust_mcp.configs import published
from stardust_mcp.core.previews import Preview
from stardust_mcp.core.queries import equal_to
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.jobs.runner import MAX_BATCH
from stardust_mcp.protocol.failures import Failed, Forbidden, InvalidParams
from stardust_mcp.releases import changes, installs, refs
from stardust_mcp.releases.execution import release_command
from stardust_mcp.releases.execution.previous_state import PreviousState
from stardust_mcp.releases.models import DeploySet, Install, Job, Pipeline, Step, Version
from stardust_mcp.releases.verification import rejections
from stardust_mcp.releases.verification import steps as verification


@dataclass(frozen=True)
class ReleasePreview(JobPreview):
    source: dict[str, Any] = field(default_factory=dict)  # what a build would fetch
    reverts: Change | None = None
    built_by: int | None = None  # the step of a plan that builds the version, which is not known before that

    @property
    def resolved(self) -> dict[str, Any]:
        versions = [None if self.built_by else step.version for step in self.steps]
        resolved = self.source | {
            "steps": [
                f"{step}: version {each}" if each else str(step)
                for step, each in zip(self.steps, versions, strict=True)
            ],
            "archives": sorted({each.sha256 for each in versions if each}),
            "config_version": self.job.config_version,
            "verify": verification.announce(self.steps),
            "warnings": self.job.warnings.splitlines(),
        }
        return {name: value for name, value in resolved.items() if value}

    @property
    def fingerprint(self) -> str:
        job = self.job
        places = [(step.node_id, step.install_id, step.batch) for step in self.steps]
        assert job.subject is not None
        request = [job.kind, job.subject.label, job.version_id, job.config_version, places, self.source]
        request += [self.reverts.pk] if self.reverts else []
        return hashlib.sha256(json.dumps(request).encode()).hexdigest()

    def show(self) -> Preview:
        shown = changes.show(self.job, self.steps)
        return replace(shown, summary=f"{shown.summary}, as step {self.built_by} builds it") if self.built_by else shown

    def draft_change(self) -> ChangeDraft | None:
        return changes.draft(self.job, self.steps, self.reverts)


def build(
    deploy: DeploySet, node: Node | None = None, *, package_only: bool = False, commit: str = "", ref: str = ""
) -> ReleasePreview:
    job = _job(Job.Kind.PACKAGE if package_only else Job.Kind.BUILD, deploy, branch=deploy.branch, pushed_commit=commit)
    step = _build_step(deploy, node or deploy.build_node, needs_grant=node is not None)
    return ReleasePreview(job, [step], {"branch": job.branch} | ({"commit": commit} if commit else {}) | _ref(job, ref))


def install(deploy: DeploySet, node: Node, version: str = "", built_by: int | None = None) -> ReleasePreview:
    return _ship(Job.Kind.INSTALL, deploy, node, version, 1, built_by)


def rollout(deploy: DeploySet, version: str = "", batch_size: int = 1, built_by: int | None = None) -> ReleasePreview:
    return _ship(Job.Kind.ROLLOUT, deploy, None, version, batch_size, built_by)


def rollback(deploy: DeploySet, node: Node | None = None) -> ReleasePreview:
    returning = {target: version for target in _targets(deploy, node) if (version := _version_to_return_to(target))}
    steps = [
        _step(Step.Kind.DEPLOY, target, batch, version=_enabled(version), needs_grant=True)
        for batch, (target, version) in enumerate(returning.items())
    ]
    if not steps:
        raise Failed(f"{deploy} has no previous version on {node or 'any target'} to return to.")
    for version in returning.values():
        rejections.refuse_unnamed(deploy, version)
    job = _job(Job.Kind.ROLLBACK, deploy, config_version=published.latest_number(deploy.app))
    job.warnings = _skipped(returning, node, "it has no previous version", deploy=deploy)
    job.warnings += release_command.rollback_warning(deploy) + rejections.warnings(steps)
    return ReleasePreview(job, steps)


def run(pipeline: Pipeline, pushed_commit: str = "", ref: str = "") -> ReleasePreview:
    deploy = pipeline.deploy
    job = _job(Job.Kind.PIPELINE, deploy, pipeline=pipeline, branch=pipeline.branch_in_use, pushed_commit=pushed_commit)
    steps = [_build_step(deploy, pipeline.build_node or deploy.build_node, needs_grant=False)]
    if pipeline.auto_deploy:
        job.config_version = published.latest_number(deploy.app)
        targets = _targets(deploy)
        job.warnings = _skipped(targets, None, deploy=deploy)
        steps += _shipping_steps(targets, pipeline.batch_size, first_batch=1)
    return ReleasePreview(job, steps, {"branch": job.branch, "commit": pushed_commit} | _ref(job, ref))


def control(kind: Job.Kind, app: App, node: Node | None = None, deploy: DeploySet | None = None) -> ReleasePreview:
    """A start, a stop or a restart. Only a restart goes one node at a time."""
    targets = installs_of(app, node, Q(deploy__enable=True) & equal_to(deploy=deploy))
    sets = {target.deploy for target in targets}
    job = Job(kind=kind, app=app, deploy=sets.pop() if len(sets) == 1 else None)
    job.config_version = None if kind == Job.Kind.STOP else published.latest_number(app)
    job.warnings = _skipped(targets, node, deploy__app=app, deploy=deploy)
    size = 1 if kind == Job.Kind.RESTART else MAX_BATCH
    return ReleasePreview(
        job, [_step(Step.Kind[kind.name], each, number // size) for number, each in enumerate(targets)]
    )


def nodes_of(app: App) -> QuerySet[Node]:
    return Node.objects.filter(pk__in=Install.objects.filter(deploy__app=app).values("node"))


def installs_of(app: App, node: Node | None = None, *conditions: Q) -> list[Install]:
    rows = installs.loaded().filter(Install.ACTIVE, equal_to(node=node), *conditions, deploy__app=app)
    if not rows:
        raise Failed(f"{app} has no install on an enabled target of an enabled set{f' on {node}' if node else ''}.")
    return list(rows)


def _ship(
    kind: Job.Kind, deploy: DeploySet, node: Node | None, name: str, batch_size: int, built_by: int | None
) -> ReleasePreview:
    targets, version = _targets(deploy, node), None if built_by and not name else _version(deploy, name.strip())
    job = _job(kind, deploy, version=version, config_version=published.latest_number(deploy.app))
    job.warnings = _skipped(targets, node, deploy=deploy)
    steps = _shipping_steps(targets, batch_size, first_batch=0, version=version, needs_grant=True)
    job.warnings += rejections.warnings(steps)
    job.spec |= {"names_no_version": not name.strip()}
    return ReleasePreview(job, steps, built_by=built_by)


def _shipping_steps(targets: list[Install], batch_size: int, *, first_batch: int, **fields: Any) -> list[Step]:
    """The release command, the canary, and then the other targets in batches. Verification follows both."""
    canary = targets[0]
    steps = [_step(Step.Kind.RELEASE, canary, first_batch, **fields)] if canary.deploy.release_command else []
    start = first_batch + len(steps)
    batches = _canary_first(targets, batch_size)
    installing = [_step(Step.Kind.DEPLOY, target, start + batch, **fields) for batch, target in batches]
    return steps + verification.add_to(canary.deploy, installing)


def _skipped(chosen: Iterable[Install], node: Node | None, reason: str = "", **within: Any) -> str:
    """A line for each target that the request covers and the job leaves out. `reason` is that of an enabled one."""
    lines = []
    for target in installs.loaded().filter(equal_to(node=node, **within)).exclude(pk__in=[each.pk for each in chosen]):
        switches = {"target": target.enable, "node": target.node.enable, "set": target.deploy.enable}
        why = next((f"the {name} is disabled" for name, enabled in switches.items() if not enabled), reason)
        lines.append(f"Skipped {target}: {why}.\n")
    return "".join(lines)


def _version_to_return_to(target: Install) -> Version | None:
    """While a job that changes the version is unfinished, the answer must not depend on how far that has got."""
    queued = target.steps.filter(kind=Step.Kind.DEPLOY, job__status__in=Job.OPEN, job__queue_position__isnull=False)
    step = queued.select_related("job", "version").defer("log").order_by("job__queue_position").first()
    if step is None:
        return target.previous_version
    if step.job.kind == Job.Kind.ROLLBACK:
        return step.version
    before = PreviousState.of(step) if step.before else target
    wanted = before.previous_version_id if before.version_id == step.version_id else before.version_id
    return Version.objects.filter(pk=wanted or 0).first()


def _canary_first(targets: list[Install], size: int) -> Iterable[tuple[int, Install]]:
    return (((number + size - 1) // size, target) for number, target in enumerate(targets))


def _targets(deploy: DeploySet, node: Node | None = None) -> list[Install]:
    rows = installs.loaded().filter(deploy=deploy)
    if node and not rows.filter(node=node).exists():
        raise Forbidden(f"The node {node} is not a target of {deploy}; deploy_list_nodes shows those.")
    targets = list(rows.filter(node=node, enable=True) if node else rows.filter(enable=True, node__enable=True))
    if not targets:
        raise Failed(f"{deploy} has no enabled target{f' on {node}' if node else ''}.")
    if without_directory := [target.node.name for target in targets if not target.configured.folder]:
        raise Failed(f"{deploy} has no directory to install into on {', '.join(without_directory)}.")
    return targets


def _version(deploy: DeploySet, name: str) -> Version:
    enabled = deploy.versions.filter(enable=True).order_by("-pk")
    if version := (deploy.versions.filter(name=name) if name else enabled).first():
        if not name:
            rejections.refuse_unnamed(deploy, version)
        return _enabled(version)
    if not name:
        raise Failed(f"{deploy} has no enabled version yet. Build one with deploy_compile, or upload one.")
    newest = ", ".join(enabled.values_list("name", flat=True)[:5]) or "none"
    raise InvalidParams(f"{deploy} has no version {name!r}. The newest: {newest}.", field="version")


def _enabled(version: Version) -> Version:
    if not version.enable:
        raise Failed(f"Version {version} is disabled.")
    return version


def _job(kind: Job.Kind, deploy: DeploySet, **fields: Any) -> Job:
    return Job(kind=kind, app=deploy.app, deploy=deploy, **fields)


def _step(kind: Step.Kind, target: Install, batch: int, **fields: Any) -> Step:
    return Step(kind=kind, install=target, node=target.node, batch=batch, **fields)


def _ref(job: Job, asked: str) -> dict[str, str]:
    """Notes in the job what it builds in place of its branch's head, and returns that."""
    assert job.deploy is not None
    if asked and job.kind == Job.Kind.PACKAGE:
        raise InvalidParams("Package-Upload fetches nothing, so it takes no 'ref'.", field="ref")
    noted = {"ref": ref} if (ref := refs.accept(asked, job.branch, job.deploy.allowed_refs)) else {}
    job.spec |= noted
    return noted


def _build_step(deploy: DeploySet, node: Node | None, *, needs_grant: bool) -> Step:
    if not deploy.repository:
        raise Failed(f"{deploy} has no repository to build from. Its versions are uploaded.")
    if node is None:
        raise Failed(f"{deploy} has no build node. Set one, or name one as build_node_id.")
    return Step(kind=Step.Kind.BUILD, node=node, batch=0, needs_grant=needs_grant)
