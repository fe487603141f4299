"""Making sure that an archive, once a node's tar unpacks it, writes nothing outside its release folder."""

import gzip
import re
import stat
import tarfile
import zipfile
import zlib
from calendar import timegm
from collections.abc import Iterator
from lzma import LZMAError
from typing import IO, Any, NoReturn, cast

from django.conf import settings

from stardust_mcp.protocol.failures import Failed

MAX_ENTRIES = 500_000
MAX_EXPANSION = 5  # times STARDUST_MAX_ARCHIVE_BYTES, once unpacked
_CHUNK = 64 * 1024
_MAX_NAME = 1024
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\s+(ext-\S+ \S+\s+)*oid \S+\s+size \d+\s*")
_MAX_LFS_POINTER = 1024  # bytes, by its specification
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RuntimeError)

Path = tuple[str, ...]


def is_gzip(file: IO[bytes]) -> bool:
    return _starts_with(file, b"\x1f\x8b")


def is_zip(file: IO[bytes]) -> bool:
    return _starts_with(file, b"PK\x03\x04")


def check(file: IO[bytes]) -> None:
    """Reads a tar or tar.gz through to its end. A link may point anywhere, as long as nothing goes through it."""
    stream = _Stream(cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if is_gzip(file) else file)
    used: set[int] = set()  # hashes, so that a long listing takes little memory
    links: set[int] = set()
    has_files = False
    try:
        for member in _members(stream):
            path = _inside(member.name)
            source = _inside(member.linkname) if member.islnk() else ()
            if any(hash(each[: end + 1]) in links for each in (path, source) for end in range(len(each))):
                _refuse(member.name, "would be written through a link")
            if member.issym():
                if hash(path) in used or not path:
                    _refuse(member.name, "is a link in the place of another entry")
                links.add(hash(path))
            if 0 < member.size < _MAX_LFS_POINTER and _LFS_POINTER.fullmatch(stream.read(member.size)):
                _refuse(member.name, "is a Git LFS pointer, not the file itself. Fetch the file, or leave it out")
            has_files = has_files or not member.isdir()
            used.update(hash(path[: end + 1]) for end in range(len(path)))
            if len(used) > MAX_ENTRIES:
                raise Failed(f"The archive has more than {MAX_ENTRIES} entries, which is the limit.")
    except _DAMAGED as error:
        raise Failed(f"This is not a complete tar, tar.gz or zip archive: {error}.") from None
    if not has_files:
        raise Failed("The archive holds no files.")


def zip_to_tar(source: IO[bytes], destination: IO[bytes]) -> None:
    """Nodes need no unzip this way, and one check serves both formats. The same zip always gives the same bytes."""
    try:
        with (
            zipfile.ZipFile(source) as zipped,
            gzip.GzipFile("", "wb", 6, destination, mtime=0) as compressed,
            tarfile.open(fileobj=compressed, mode="w") as tar,
        ):
            _require_room(sum(entry.file_size for entry in zipped.infolist()))
            for entry in zipped.infolist():
                member = _as_member(entry)
                with zipped.open(entry) as content:
                    if member.issym():
                        member.linkname = content.read(_MAX_NAME).decode()
                    tar.addfile(member, content)
    except (*_DAMAGED, OSError, LZMAError) as error:
        raise Failed(f"The zip archive cannot be unpacked: {error}.") from None


def _as_member(entry: zipfile.ZipInfo) -> tarfile.TarInfo:
    member = tarfile.TarInfo(entry.filename.replace("\\", "/"))  # as older Windows tools write paths
    mode = entry.external_attr >> 16
    year, month, *rest = entry.date_time
    member.mtime = timegm((year, month or 1, *rest))
    if member.name.endswith("/"):
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    elif stat.S_ISLNK(mode):
        member.type = tarfile.SYMTYPE
    else:
        member.size, member.mode = entry.file_size, 0o755 if mode & 0o100 else 0o644
    return member


class _Stream:
    """What tarfile reads from. It would otherwise load a header of any size that the archive claims."""

    def __init__(self, file: IO[bytes]) -> None:
        self.seek, self.tell, self._file = file.seek, file.tell, file
        self.last_read = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _CHUNK:
            raise tarfile.ReadError(f"a header claims {size} bytes")
        _require_room(self.tell())
        self.last_read = self._file.read(size)
        return self.last_read


def _members(stream: _Stream) -> Iterator[tarfile.TarInfo]:
    tar: Any = tarfile.TarFile(fileobj=cast(IO[bytes], stream))
    while member := tar.next():
        tar.members.clear()
        plain_file = member.isfile() and member.sparse is None and not member.name.endswith("/")
        if member.size < 0 or not (plain_file or (not member.size and _is_folder_or_link(member))):
            _refuse(member.name, "is not a plain file, a folder or a link")
        _require_room(member.offset_data + member.size)
        yield member
    # tarfile stops at a header that it cannot read, where a node's tar would look for the next one.
    if len(rest := stream.last_read) < tarfile.BLOCKSIZE:
        raise tarfile.ReadError("its end is missing")
    while rest:
        if rest.strip(b"\0"):
            raise tarfile.ReadError("data follows its end")
        rest = stream.read(_CHUNK)


def _is_folder_or_link(member: tarfile.TarInfo) -> bool:
    return member.isdir() or member.issym() or member.islnk()


def _inside(name: str) -> Path:
    """The parts of the name, as a file system that ignores letter case sees them."""
    parts = tuple(part for part in name.casefold().split("/") if part not in ("", "."))
    if name.startswith("/") or ".." in parts:
        _refuse(name, "leads outside the release folder")
    if len(name) > _MAX_NAME or "\0" in name:
        _refuse(name, f"has a NUL in its name, or more than {_MAX_NAME} characters")
    return parts


def _require_room(size: int) -> None:
    if size > (limit := MAX_EXPANSION * settings.STARDUST_MAX_ARCHIVE_BYTES):
        raise Failed(f"The archive unpacks to more than {limit} bytes ({MAX_EXPANSION} x STARDUST_MAX_ARCHIVE_BYTES).")


def _refuse(name: str, why: str) -> NoReturn:
    raise Failed(f"The archive is refused: {name[:200]!r} {why}.")


def _starts_with(file: IO[bytes], magic: bytes) -> bool:
    file.seek(0)
    found = file.read(len(magic)) == magic
    file.seek(0)
    return found
