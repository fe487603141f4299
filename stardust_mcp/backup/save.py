"""Writing a backup while the server runs."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from io import TextIOWrapper
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from django.conf import settings
from django.core.files.storage import default_storage
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from stardust_mcp import __version__
from stardust_mcp.audit import spool
from stardust_mcp.backup import tables
from stardust_mcp.backup.manifest import ARCHIVES, FORMAT, MANIFEST, SPOOL, TABLES, Manifest, fingerprint_of
from stardust_mcp.core import key_users, secret_keys
from stardust_mcp.core.key_history import history
from stardust_mcp.home import OLD_KEYS_FILE, SECRET_KEY_FILE
from stardust_mcp.protocol.failures import Failed


def save(path: Path, *, with_key: bool) -> None:
    """The file appears whole or not at all, and only its owner can read it."""
    if path.exists():
        raise Failed(f"{path} exists already, and is not overwritten.")
    if not path.parent.is_dir():
        raise Failed(f"There is no folder {path.parent}.")
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        try:
            with key_users.no_rotation(), ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as backup:
                if with_key:
                    _add_keys(backup)
                # In this order: a record leaves the spool only for the database, and a row follows its archive.
                _add_spool(backup)
                _add_tables(backup)
                _add_archives(backup)
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).rename(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def _add_keys(backup: ZipFile) -> None:
    backup.writestr(SECRET_KEY_FILE, secret_keys.reload().current.secret)
    if unretired := history().unretired:
        backup.writestr(OLD_KEYS_FILE, json.dumps([key.secret for key in unretired]))


def _add_spool(backup: ZipFile) -> None:
    for record in spool.waiting():
        with suppress(FileNotFoundError):
            backup.writestr(SPOOL + record.name, record.read_bytes())


def _add_tables(backup: ZipFile) -> None:
    migrations = MigrationLoader(None).graph.leaf_nodes()
    found = tables.tables_at(migrations)
    with tables.snapshot():
        for name, table in found.items():
            with TextIOWrapper(backup.open(f"{TABLES}{name}.jsonl", "w", force_zip64=True), "ascii") as file:
                file.writelines(tables.dump(table))
        manifest = Manifest(
            format=FORMAT,
            version=__version__,
            time=timezone.now().isoformat(),
            key_fingerprint=fingerprint_of(settings.SECRET_KEY),
            migrations=[list(key) for key in migrations],
            last_ids={name: tables.last_id(table) for name, table in found.items()},
        )
    backup.writestr(MANIFEST, json.dumps(asdict(manifest), indent=2))


def _add_archives(backup: ZipFile) -> None:
    for name in _stored_files(""):
        # A ZipInfo of our own means no compression: archives are compressed already.
        with (
            suppress(FileNotFoundError),
            default_storage.open(name) as source,
            backup.open(ZipInfo(ARCHIVES + name), "w", force_zip64=True) as copy,
        ):
            shutil.copyfileobj(source, copy)


def _stored_files(folder: str) -> Iterator[str]:
    with suppress(FileNotFoundError):
        folders, files = default_storage.listdir(folder)
        yield from (folder + name for name in files)
        for name in folders:
            yield from _stored_files(f"{folder}{name}/")
