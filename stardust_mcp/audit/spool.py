"""Records that wait on this machine's disk, a file each, until the database takes writes again."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from django.conf import settings

from stardust_mcp.audit.record import Record, signature_of
from stardust_mcp.core import secret_keys

log = logging.getLogger(__name__)


def folder() -> Path:
    return Path(settings.STARDUST_HOME) / "audit-spool"


def waiting() -> list[Path]:
    return sorted(folder().glob("*.json"))


def add(record: Record) -> None:
    folder().mkdir(exist_ok=True)
    path = folder() / f"{record.ref}-{'begun' if record.open_until else 'ended'}.json"
    draft = path.with_suffix(".draft")
    try:
        with draft.open("w") as file:
            json.dump({"record": asdict(record), "signature": signature_of(record)}, file, default=datetime.isoformat)
            file.flush()
            os.fsync(file.fileno())
        draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)


def abandoned_drafts() -> list[Path]:
    """Left by a process that died while it wrote one, or by 0.1 on a full disk."""
    old = []
    for path in folder().glob("*.draft"):
        with suppress(FileNotFoundError):
            old += [path] if path.stat().st_mtime < time.time() - 60 else []
    return old


def drain() -> Iterator[Record]:
    """Yields each record, and removes its file once the caller comes back for the next."""
    for path in waiting():
        try:
            record = _read(path)
        except FileNotFoundError:
            continue  # another process replayed it
        except (ValueError, KeyError, TypeError) as error:
            log.error("%s is set aside: %s", path, error)
            path.rename(path.with_suffix(".rejected"))
            continue
        yield record
        path.unlink(missing_ok=True)


def _read(path: Path) -> Record:
    stored = json.loads(path.read_bytes())
    times = {name: datetime.fromisoformat(text) for name in ("time", "open_until") if (text := stored["record"][name])}
    record = Record(**{"version": 1} | stored["record"] | times)
    if all(signature_of(record, key) != stored["signature"] for key in secret_keys.reload().keys):
        raise ValueError("its signature does not match")
    return record
