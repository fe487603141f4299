"""Storing archives as versions. An archive is only ever read in chunks."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, BinaryIO, cast

from django.conf import settings
from django.core.files import File
from django.db import transaction
from django.db.models import Q

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import archives
from stardust_mcp.releases.models import DeploySet, History, Install, Job, Version


class Spool:
    """Takes an archive that arrives as a stream, up to the size limit."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def write(self, chunk: bytes) -> None:
        _require_size(self.file.tell() + len(chunk))
        self.file.write(chunk)


@contextmanager
def spool() -> Iterator[Spool]:
    with tempfile.TemporaryFile(dir=settings.STARDUST_HOME) as file:  # /tmp is often memory
        yield Spool(file)


def store(actor: Actor, deploy: DeploySet, file: IO[bytes], *, name: str = "", **commit: Any) -> Version:
    """`file` is seekable. Without a name, the version gets the next number."""
    version = Version(deploy=deploy, name=name or "0", created_by=actor.name, **commit)
    version.clean_fields(exclude=["archive", "size", "sha256", "deploy"])
    _require_size(file.seek(0, os.SEEK_END))
    _require_free(deploy, name)
    with ExitStack() as stack:
        if archives.is_zip(file):
            zipped, file = file, stack.enter_context(spool()).file
            archives.zip_to_tar(zipped, file)
        archives.check(file)
        suffix = "tar.gz" if archives.is_gzip(file) else "tar"
        version.sha256, version.size = _digest(file), file.tell()
        version.archive.save(f"{deploy.pk}/{secrets.token_hex(8)}.{suffix}", File(file), save=False)
    try:
        with transaction.atomic():
            DeploySet.objects.select_for_update(no_key=True).get(pk=deploy.pk)
            _require_free(deploy, name)
            version.name = name or _next_number(deploy)
            version.save()
    except BaseException:
        version.archive.delete(save=False)
        raise
    return version


def upload(actor: Actor, deploy: DeploySet, file: IO[bytes], *, name: str = "", **commit: Any) -> Version:
    version = store(actor, deploy, file, name=name, **commit)
    with transaction.atomic():
        who = {"actor_kind": actor.kind, "actor_name": actor.name}
        History.objects.create(deploy=deploy, action="upload", success=True, version=version.name, **who)
        record_change(actor, "deploy_upload", {"version": version.name, "sha256": version.sha256}, [deploy])
    return version


def open_archive(version: Version) -> BinaryIO:
    try:
        return cast(BinaryIO, version.archive.open("rb"))
    except (OSError, ValueError):
        raise Failed(f"The archive of version {version} is missing from the storage, or cannot be read.") from None


def forget_old(deploy: DeploySet) -> None:
    """Beyond the newest STARDUST_KEPT_VERSIONS, only those stay that a node runs, may return to, or is about to get."""
    old = list(deploy.versions.order_by("-pk").values_list("pk", flat=True)[settings.STARDUST_KEPT_VERSIONS :])
    if old and not Job.objects.filter(app_id=deploy.app_id, status__in=Job.OPEN).exists():
        installs = Install.objects.filter(deploy=deploy)
        deploy.versions.filter(pk__in=old).exclude(Q(installs__in=installs) | Q(former__in=installs)).delete()


def _digest(file: IO[bytes]) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def _next_number(deploy: DeploySet) -> str:
    numbers = deploy.versions.filter(name__regex=r"^[0-9]{1,18}$").values_list("name", flat=True)
    return str(max(map(int, numbers), default=0) + 1)


def _require_free(deploy: DeploySet, name: str) -> None:
    if deploy.versions.filter(name=name).exists():
        raise Failed(f"{deploy} has a version {name} already, and a version never changes.")


def _require_size(size: int) -> None:
    if size > settings.STARDUST_MAX_ARCHIVE_BYTES:
        raise Failed(
            f"The archive is larger than {settings.STARDUST_MAX_ARCHIVE_BYTES} bytes (STARDUST_MAX_ARCHIVE_BYTES)."
        )
