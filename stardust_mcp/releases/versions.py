"""Storing archives as versions. An archive is only ever read in chunks."""

import hashlib
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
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


class NameTaken(Failed):
    pass


class TooLarge(Failed):
    pass


class Spool:
    """Takes an archive that arrives as a stream, up to the size limit."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file

    def write(self, chunk: bytes) -> None:
        require_size(self.file.tell() + len(chunk))
        self.file.write(chunk)


@contextmanager
def spool() -> Iterator[Spool]:
    with tempfile.TemporaryFile(dir=settings.STARDUST_HOME) as file:  # /tmp is often memory
        yield Spool(file)


def store(actor: Actor, deploy: DeploySet, file: IO[bytes], *, name: str = "", **commit: Any) -> Version:
    """`file` is seekable. Without a name, the version gets the next number."""
    with _storing(actor, deploy, file, name, commit) as version:
        return version


def upload(
    actor: Actor, deploy: DeploySet, file: IO[bytes], *, name: str = "", caller_ip: str = "", **commit: Any
) -> Version:
    with _storing(actor, deploy, file, name, commit) as version:
        who = {"actor_kind": actor.kind, "actor_name": actor.name}
        History.objects.create(deploy=deploy, action="upload", success=True, version=version.name, **who)
        details = {"version": version.name, "sha256": version.sha256}
        record_change(actor, "deploy_upload", details, [deploy], caller_ip=caller_ip)
    return version


def upload_once(
    actor: Actor, deploy: DeploySet, file: IO[bytes], name: str, commit_id: str, caller_ip: str
) -> tuple[Version, bool]:
    """The version, and whether it is new. The same archive may come again under its name, as when CI retries."""
    with _as_tar(file) as tar:
        try:
            return upload(actor, deploy, tar, name=name, caller_ip=caller_ip, commit_id=commit_id), True
        except NameTaken:
            if same := deploy.versions.filter(name=name, sha256=_digest(tar)).first():
                return same, False
            raise


@contextmanager
def _storing(actor: Actor, deploy: DeploySet, file: IO[bytes], name: str, commit: dict[str, Any]) -> Iterator[Version]:
    """The block runs in the transaction that saves the version. If that fails, no file is left."""
    version = Version(deploy=deploy, name=name or "0", created_by=actor.name, **commit)
    version.clean_fields(exclude=["archive", "size", "sha256", "deploy"])
    require_size(file.seek(0, os.SEEK_END))
    _require_free(deploy, name)
    with ExitStack() as on_failure:
        with _as_tar(file) as tar:
            archives.check(tar)
            path = f"{deploy.pk}/{secrets.token_hex(8)}.{'tar.gz' if archives.is_gzip(tar) else 'tar'}"
            version.sha256, version.size = _digest(tar), tar.tell()
            on_failure.callback(version.archive.storage.delete, path)
            version.archive.save(path, File(tar), save=False)
        with transaction.atomic():
            DeploySet.objects.select_for_update(no_key=True).get(pk=deploy.pk)
            _require_free(deploy, name)
            version.name = name or _next_number(deploy)
            version.save()
            yield version
        on_failure.pop_all()


@contextmanager
def _as_tar(file: IO[bytes]) -> Iterator[IO[bytes]]:
    if not archives.is_zip(file):
        yield file
        return
    with spool() as converted:
        archives.zip_to_tar(file, converted.file)
        yield converted.file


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
    file.seek(0)
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def _next_number(deploy: DeploySet) -> str:
    numbers = deploy.versions.filter(name__regex=r"^[0-9]{1,18}$").values_list("name", flat=True)
    following = map(str, count(max(map(int, numbers), default=0) + 1))  # one of 19 digits may be taken
    return next(name for name in following if not deploy.versions.filter(name=name).exists())


def _require_free(deploy: DeploySet, name: str) -> None:
    if deploy.versions.filter(name=name).exists():
        raise NameTaken(f"{deploy} has a version {name} already, and a version never changes.")


def require_size(size: int) -> None:
    if size > settings.STARDUST_MAX_ARCHIVE_BYTES:
        raise TooLarge(
            f"The archive is larger than {settings.STARDUST_MAX_ARCHIVE_BYTES} bytes (STARDUST_MAX_ARCHIVE_BYTES)."
        )
