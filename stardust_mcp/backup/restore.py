"""Reading a backup into a new home."""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from stardust_mcp import home
from stardust_mcp.access.models import Approval
from stardust_mcp.audit import spool
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.backup import tables
from stardust_mcp.backup.manifest import ARCHIVES, FORMAT, MANIFEST, SPOOL, TABLES, Manifest, fingerprint_of
from stardust_mcp.catalog.models import InstanceCommand
from stardust_mcp.changes.models import Change
from stardust_mcp.core import secret_keys
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.wakeups import triggers
from stardust_mcp.fleet import commands
from stardust_mcp.fleet.models import Command
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.protocol.failures import Failed

_FILLED_BY_MIGRATING = {"django_migrations", "django_content_type", "auth_permission", triggers.TABLE}


def restore(actor: Actor, path: Path) -> Manifest:
    try:
        with ZipFile(path) as backup:
            manifest = _read_manifest(backup)
            _require_empty_database()
            _adopt_key(backup, manifest)
            _restore_files(backup)
            _restore_tables(backup, manifest)
    except (BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise Failed(f"{path} is not a whole backup: {error}.") from None
    call_command("migrate", verbosity=0, skip_checks=True)
    _close_unfinished_work()
    record_change(actor, "restore", {"backup_time": manifest.time})
    return manifest


def _read_manifest(backup: ZipFile) -> Manifest:
    written = json.loads(backup.read(MANIFEST))
    known = MigrationLoader(None).graph.nodes
    missing = [f"{app}.{name}" for app, name in written["migrations"] if (app, name) not in known]
    if written["format"] != FORMAT or missing:
        raise Failed(
            f"This backup needs {', '.join(missing) or 'a later format'}. "
            f"Restore it with version {written['version']} or later, and the same STARDUST_EXTRA_APPS."
        )
    return Manifest(**written)


def _require_empty_database() -> None:
    with connection.cursor() as cursor:
        for name in set(connection.introspection.table_names(cursor)) - _FILLED_BY_MIGRATING:
            cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(name)} LIMIT 1")
            if cursor.fetchone():
                raise Failed("The database holds data. Restore into a new STARDUST_HOME and an empty database.")


def _adopt_key(backup: ZipFile, manifest: Manifest) -> None:
    from_file = home.SECRET_KEY_FILE in backup.namelist() and not os.environ.get("STARDUST_SECRET_KEY")
    given = [key.secret for key in secret_keys.reload().keys]
    keys = [backup.read(home.SECRET_KEY_FILE).decode()] if from_file else given
    if manifest.key_fingerprint not in map(fingerprint_of, keys):
        raise Failed(
            "This backup was made with another secret key. Set STARDUST_SECRET_KEY to that one, "
            "or add it to STARDUST_OLD_SECRET_KEYS."
        )
    if home.OLD_KEYS_FILE in backup.namelist():
        home.store_old_keys(settings.STARDUST_HOME, json.loads(backup.read(home.OLD_KEYS_FILE)))
    if from_file:
        home.store_secret_key(settings.STARDUST_HOME, keys[0])
    secret_keys.reload()


def _restore_files(backup: ZipFile) -> None:
    for name in _below(backup, ARCHIVES):
        with backup.open(ARCHIVES + name) as content:
            default_storage.delete(name)  # left by an earlier try; saving beside it would change the name
            default_storage.save(name, File(content))
    for name in _below(backup, SPOOL):
        spool.folder().mkdir(exist_ok=True)
        (spool.folder() / Path(name).name).write_bytes(backup.read(SPOOL + name))


def _restore_tables(backup: ZipFile, manifest: Manifest) -> None:
    triggers.drop()
    for key in manifest.migration_keys:  # an app at a time: one may have to go forward, and another back
        executor = MigrationExecutor(connection)
        if executor.migration_plan([key]):
            executor.migrate([key])
    found = tables.tables_at(manifest.migration_keys)
    with transaction.atomic(), connection.cursor() as cursor:
        for name, table in found.items():
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(name)}")
            with backup.open(f"{TABLES}{name}.jsonl") as lines:
                tables.load(table, lines)
            if manifest.last_ids[name]:
                tables.set_last_id(table, manifest.last_ids[name])


@transaction.atomic
def _close_unfinished_work() -> None:
    """The old server may have done it after the backup was made, and nothing may run twice."""
    message = "It was unfinished when the backup was made from which this server was restored."
    Command.objects.filter(status__in=Command.OPEN).update(**commands.ending(Command.Status.UNKNOWN, message))
    Change.objects.filter(job__status__in=Job.OPEN).update(status=Change.Status.INTERRUPTED)
    Job.objects.filter(status__in=Job.OPEN).update(
        status=Job.Status.INTERRUPTED, message=message, finished_time=timezone.now()
    )
    Change.objects.filter(status=Change.Status.RUNNING).update(status=Change.Status.INTERRUPTED)
    Step.objects.filter(status__in=[Step.Status.PENDING, Step.Status.RUNNING]).update(status=Step.Status.CANCELLED)
    InstanceCommand.objects.filter(status__in=Command.OPEN).update(status=Command.Status.UNKNOWN, message=message)
    Approval.objects.filter(status__in=Approval.OPEN).update(status=Approval.Status.REVOKED)


def _below(backup: ZipFile, folder: str) -> Iterator[str]:
    return (name.removeprefix(folder) for name in backup.namelist() if name.startswith(folder))
