"""Keeping each install's row, and the catalog, in step with what its node shows."""

import threading
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from stardust_mcp.catalog import installs as catalog
from stardust_mcp.core.text import storable
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.releases.models import DeploySet, Install, Job, Runner, Step
from stardust_mcp.releases.node.crash_report import crash_report
from stardust_mcp.releases.node.probe import InstallStatus, probe_install
from stardust_mcp.remote.target import Kind

State = Install.State
_LEFT_DRAINED = "Its drain command ran, and its resume command has not succeeded since."


def loaded() -> QuerySet[Install]:
    """With all that a script or a report reads, so that none of them queries."""
    related = ("deploy__app__project", "node__health", "node__project", "version", "previous_version")
    return Install.objects.select_related(*related).defer("node__health__metrics").order_by("pk")


def nodes_involved(deploy: DeploySet) -> QuerySet[Node]:
    """The set's targets, and any other node that its history names, such as a build node."""
    return Node.objects.filter(Q(pk__in=deploy.installs.values("node")) | Q(pk__in=deploy.history.values("node")))


def due_for_check() -> QuerySet[Install]:
    busy = Step.objects.filter(status=Step.Status.RUNNING, job__status=Job.Status.RUNNING, install__isnull=False)
    return Install.objects.filter(next_check_at__lte=timezone.now()).exclude(pk__in=busy.values("install"))


def check(claimed: Install, cancelled: threading.Event) -> None:
    """The periodic check. A job that begins meanwhile takes the lease away, so that no stale finding is kept."""
    install = loaded().filter(Install.ACTIVE, pk=claimed.pk).first()
    if install is None:
        catalog.withdraw(claimed.pk)
        claimed.while_held().update(state=State.UNKNOWN, detail="It is disabled.", next_check_at=_next_check())
        return
    finding = try_probe(install, cancelled)
    with transaction.atomic():
        if not cancelled.is_set() and claimed.while_held().select_for_update().exists():
            record(install, finding)


def try_probe(install: Install, cancelled: threading.Event | None = None) -> InstallStatus | str:
    """What the node shows, or why that is not known."""
    connector = new_connector(cancelled)
    try:
        target = target_of(install.node)
        release_connection()
        status = probe_install(connector, install.launch, target)
        looping = status.crashes >= Install.CRASH_LOOP
        if install.should_run and (looping or status.restarting or not status.running):
            report = crash_report(connector, install.launch, target, restarted=status.running)
            parts = [status.detail, f"It has crashed {status.crashes} times in a row." if looping else "", report]
            return replace(status, detail=storable(" ".join(filter(None, parts))))
        return status
    except Failure as failure:
        return connector.redact(failure.message)


@transaction.atomic
def record(install: Install, finding: InstallStatus | str) -> None:
    if isinstance(finding, InstallStatus):
        changes = _changes_from(install, finding)
    else:
        changes = {"state": State.UNKNOWN, "detail": finding}
    update(install, **changes, checked_at=timezone.now(), next_check_at=_next_check())
    _publish(install)


def mark_changing(install: Install) -> None:
    """Takes it out of service discovery while a job changes it."""
    update(install, state=State.CHANGING, detail="", next_check_at=timezone.now())
    _publish(install)


def update(install: Install, **changes: Any) -> None:
    for name, value in changes.items():
        setattr(install, name, value)
    if not Install.objects.filter(pk=install.pk).update(**changes, lease_holder="", lease_until=None):
        raise Failed("Its target was removed.")


def awaits_first_release(install: Install) -> bool:
    """A unit or a container exists without us, but our own runners have nothing to run until a version is there."""
    deploy = install.deploy
    ours = install.launch.runner in (Runner.PROCESS, Runner.COMMAND) and (deploy.repository or deploy.versions.exists())
    return bool(ours) and install.version is None and not install.should_run


def client_name(install: Install) -> str:
    return f"{install.deploy.name}@{install.node.name}"


def _changes_from(install: Install, status: InstallStatus) -> dict[str, Any]:
    changes: dict[str, Any] = {"config_version": status.config_version, "process_id": status.process_id}
    changes["crashes"] = status.crashes
    if status.release != (install.version.release if install.version else ""):
        name, _, digest = status.release.rpartition("-")
        version = install.deploy.versions.filter(name=name, sha256__startswith=digest).first()
        previous = install.version or install.previous_version
        changes |= {"version": version, "previous_version": previous, "installed_at": timezone.now()}
    if status.running:
        changes |= {"last_active": timezone.now(), "should_run": install.should_run is not False}
        if status.healthy or not install.started_with:  # so the way back has a health check that it once passed
            changes["started_with"] = asdict(install.launch)
        state = State.HEALTHY if status.healthy else State.UNHEALTHY
    else:
        if not install.should_run:  # else it may be between a crash and its supervisor's restart
            changes["started_with"] = None
        state = State.EMPTY if not status.release and awaits_first_release(install) else State.STOPPED
    notes = ["" if state == State.EMPTY else status.detail, _LEFT_DRAINED if install.drained else ""]
    return changes | {"state": state, "detail": " ".join(filter(None, notes))}


def _publish(install: Install) -> None:
    if install.state == State.EMPTY:
        catalog.withdraw(install.pk)
        return
    entry = catalog.Install(
        id=install.pk,
        app=install.deploy.app,
        node=install.node,
        client=client_name(install),
        version=install.version.name if install.version else "",
        process_id=install.process_id,
        service=install.deploy.service,
        address=_address(install),
        scope=install.launch.config_scope,
    )
    running, healthy = install.state in (State.HEALTHY, State.UNHEALTHY), install.state == State.HEALTHY
    try:
        catalog.report(entry, running=running, healthy=healthy)
    except Failure as refusal:  # the app or the service has moved to another project
        update(install, detail=f"It provides no service. {refusal.message}")


def _address(install: Install) -> str:
    host = install.node.host if install.node.kind == Kind.SSH else "127.0.0.1"
    port = install.launch.port
    return f"http://{f'[{host}]' if ':' in host else host}:{port}" if port else ""


def _next_check() -> datetime:
    return timezone.now() + timedelta(seconds=settings.STARDUST_PROBE_INTERVAL)
