"""Checks of an installation. Each finding says what is wrong and what to do."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from stardust_mcp.access.models import Switches
from stardust_mcp.audit import backlog, spool
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.signatures import Verifier
from stardust_mcp.core import key_history, key_users, secret_keys
from stardust_mcp.core.models import Chore, Notification, Receiver
from stardust_mcp.fleet import key_rotation
from stardust_mcp.fleet.models import Command, Health, Node
from stardust_mcp.home import stored_old_keys
from stardust_mcp.metrics.doctor import metrics
from stardust_mcp.oauth.doctor import oauth
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.server.health import try_write
from stardust_mcp.signin.doctor import second_factor
from stardust_mcp.signin.sso.doctor import single_sign_on
from stardust_mcp.worker import scheduler

LOW_DISK_MB = 500
OVERDUE = timedelta(minutes=2)

Verdict = tuple[Literal["ok", "warning", "failure"], str]


@dataclass(frozen=True)
class Finding:
    check: str
    status: str
    detail: str


def examine() -> Iterator[Finding]:
    yield from map(_run, (_disk, _ssh, _address, metrics, _spool))
    yield (database := _run(_database))
    if database.status == "ok":
        yield from map(_run, (_secret_key, _mcp, _worker, _backlog, _nodes, _ssh_key, _notifications))
        yield from map(_run, (second_factor, single_sign_on, oauth))


def _run(check: Callable[[], Verdict]) -> Finding:
    try:
        status, detail = check()
    except (DatabaseError, Failed) as error:
        status, detail = "failure", " ".join(str(error).split())
    return Finding(check.__name__.strip("_"), status, detail)


def _disk() -> Verdict:
    free = shutil.disk_usage(settings.STARDUST_HOME).free // 2**20
    return "ok" if free >= LOW_DISK_MB else "warning", f"{free} MiB are free for {settings.STARDUST_HOME}."


def _ssh() -> Verdict:
    missing = [name for name in ("ssh", "ssh-keyscan") if not shutil.which(name)]
    if missing:
        return "failure", f"{' and '.join(missing)} not found on PATH. Install the OpenSSH client."
    return "ok", "The OpenSSH client is installed."


def _address() -> Verdict:
    url = settings.STARDUST_URL
    if url.startswith("http://"):
        return "warning", f"{url} is not https, so tokens and passwords travel in the clear."
    if url and not settings.STARDUST_TRUSTED_PROXIES:
        return "warning", "STARDUST_TRUSTED_PROXIES is empty, so every caller has the proxy's address."
    return "ok", url or "STARDUST_URL is not set: only localhost is served."


def _spool() -> Verdict:
    if held := backlog.waiting():
        return "failure", f"{held} audit records found no room on the disk. Make room before you stop `serve`."
    if waiting := len(spool.waiting()):
        return "warning", f"{waiting} audit records wait in {spool.folder()}, until `serve` can store them."
    return "ok", "No audit record waits for the database."


def _database() -> Verdict:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return "failure", "It is not migrated. `serve` does that, or `migrate`."
    try_write()
    return "ok", f"{connection.display_name} takes writes."


def _secret_key() -> Verdict:
    key_history.refuse_retired_key()
    first = Entry.objects.first()
    if first and not Verifier().signer_of(first):
        return "failure", "The first audit row was signed with another secret key, or changed. Run `audit verify`."
    if key_history.history().unretired or stored_old_keys(settings.STARDUST_HOME):
        return "warning", "A rotation is unfinished, so a former key still counts. Run `secret-key rotate`."
    if secret_keys.keyring().upcoming:
        return "warning", "A rotation is unfinished: STARDUST_NEXT_SECRET_KEY is yet to become STARDUST_SECRET_KEY."
    if places := key_users.places_with_another_key():
        return "warning", f"A process with another secret key is running, on {' and '.join(places)}."
    if secret_keys.keyring().old:
        return "warning", "The rotation is finished. Remove STARDUST_OLD_SECRET_KEYS."
    return "ok", "It fits the stored data."


def _mcp() -> Verdict:
    if not Switches.load().enable_mcp:
        return "warning", "It is switched off, so /mcp answers 404. `mcp enable` switches it on."
    return "ok", "It is switched on."


def _worker() -> Verdict:
    if not scheduler.is_working():
        return "failure", "No background work is being done. Start `worker`, or `serve` without --no-worker."
    if failing := [f"{task.name}: {task.error}" for task in Chore.objects.exclude(error="")]:
        return "failure", f"Upkeep fails: {'; '.join(failing)}"
    return "ok", "Background work is being done."


def _backlog() -> Verdict:
    long_ago = timezone.now() - OVERDUE
    commands = Command.objects.filter(status=Command.Status.READY, due_at__lt=long_ago).count()
    probes = Health.objects.filter(next_probe_at__lt=long_ago).count()
    if commands or probes:
        return "warning", f"{commands} commands and {probes} probes are overdue. Add a worker (STARDUST_MAX_PROBES)."
    return "ok", "No command or probe is overdue."


def _nodes() -> Verdict:
    enabled = Node.objects.filter(enable=True)
    offline = list(enabled.filter(health__status=Health.Status.OFFLINE).values_list("name", flat=True))
    if offline:
        return "warning", f"{len(offline)} offline, such as {', '.join(offline[:5])}. `node test NAME` says why."
    return "ok", f"None of {enabled.count()} is offline."


def _ssh_key() -> Verdict:
    if not key_rotation.is_unfinished():
        return "ok", "No rotation is unfinished."
    names = [node.name for account in key_rotation.pending_accounts() for node in account.nodes]
    where = f" on {len(names)} nodes, such as {', '.join(names[:5])}" if names else ""
    return "warning", f"A rotation is unfinished{where}, so the old key is still in use. Run `node rotate-key`."


def _notifications() -> Verdict:
    failing = Notification.objects.filter(attempts__gt=0, create_time__gt=timezone.now() - timedelta(days=1))
    if names := sorted(set(failing.values_list("receiver__name", flat=True))):
        return "warning", f"Messages did not reach {', '.join(names)}."
    return "ok", f"{Receiver.objects.filter(enable=True).count()} receivers get approvals and alarms."
