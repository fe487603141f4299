"""Moving whole files. Both directions stream, compare SHA-256 digests and land by rename where they can."""

import hashlib
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from stardust_mcp.protocol.failures import Failed, Failure, InvalidParams
from stardust_mcp.remote import confinement
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import require_absolute
from stardust_mcp.remote.output import Sink
from stardust_mcp.remote.shell import join, piped, sh
from stardust_mcp.remote.target import Target

DIGEST = sh(
    """if command -v sha256sum >/dev/null; then digest() { sha256sum; }
elif command -v shasum >/dev/null; then digest() { shasum -a 256; }
elif command -v sha256 >/dev/null; then digest() { echo "$(sha256)  -"; }
else fail 'the node has none of sha256sum, shasum and sha256'; fi"""
)
_DIGEST_LINE = len(f"{'0' * 64}  -\n")
# Through a link, not over it; and beside the destination, so that the rename stays on one file system.
_PLACE = """path=@path@
if [ -L "$path" ]; then resolve "$path" || fail 'it is a link that leads nowhere'; path=$real; fi
folder=${path%/*}/
draft=$folder@draft@
[ -w "$folder" ] || [ ! -f "$path" ] || [ ! -w "$path" ] || draft=${TMPDIR:-/tmp}/@draft@"""
# A file that is a mount point, or whose folder is closed to us, cannot be renamed over. It is written in place, from a
# copy under a name that no clean-up removes.
_RECEIVE = """@make_dirs@
[ -d "$folder" ] || fail "the folder $folder does not exist (makeDirs creates it)"
[ ! -e "$path" ] || [ -f "$path" ] || fail 'it exists and is not a regular file'
trap 'rm -f "$draft"' EXIT
(umask 077; set -C; cat >"$draft") || exit
[ "$(digest <"$draft")" = @digest_line@ ] || fail 'what arrived does not match its SHA-256'
mode=@mode@
[ -f "$path" ] || { chmod "${mode:-=rw}" "$draft" && mv -f "$draft" "$path"; exit; }
echo replaced
if [ -w "$folder" ]; then
  old=$(stat $(stat_format %u:%g/0000%a %u:%g/%p) "$path") || fail 'stat cannot tell its owner and mode'
  chown "${old%/*}" "$draft" 2>/dev/null
  chmod "${mode:-${old#"${old%????}"}}" "$draft" || exit
  refusal=$(mv -f "$draft" "$path" 2>&1) && exit
  [ -w "$path" ] || fail "$refusal"
fi
echo in-place
mv -f "$draft" "$draft.whole" || exit
cat "$draft.whole" >"$path" || fail "writing in place failed, so it may be incomplete. The upload is in $draft.whole"
rm -f "$draft.whole"
[ -z "$mode" ] || chmod "$mode" "$path" || fail 'its content was written, but its mode could not be set'
"""


@dataclass(frozen=True)
class Transferred:
    size: int
    sha256: str
    duration_ms: int
    replaced: bool = False  # a file was at the destination
    in_place: bool = False  # and it was written over, not renamed over


def upload(
    connector: Connector,
    target: Target,
    source: BinaryIO,
    path: str,
    *,
    timeout: float,
    mode: str = "",
    make_dirs: bool = False,
    sha256: str = "",
) -> Transferred:
    """Send all of a seekable `source`. The caller applies `require_mutations`.

    Without `mode`, a file that is replaced keeps its own, and a new one follows the umask.
    With `sha256`, the node checks against that, which also catches a source that was damaged in storage.
    """
    if require_absolute("The path", path).endswith("/"):
        raise InvalidParams("The path must name the file itself, not its folder.")
    if mode and not re.fullmatch(r"0?[0-7]{3,4}", mode):
        raise InvalidParams(f'mode must be octal, such as "0644", not {mode[:20]!r}.')
    sha256 = sha256 or _digest_of(source)
    size = source.seek(0, 2)
    source.seek(0)
    place = join(confinement.FUNCTIONS, sh(_PLACE, path=path, draft=draft_name()))
    receive = sh(
        _RECEIVE,
        make_dirs=sh('mkdir -p "$folder" || exit' if make_dirs else ""),
        digest_line=f"{sha256}  -",
        mode=mode,
    )
    done = connector.run(target, join(place, DIGEST, receive), timeout=timeout, stdin=source)
    if done.exit_code is None:  # killed outright, so its trap never ran
        with suppress(Failure):
            Connector(connector.options).run(target, join(place, sh('rm -f "$draft"')), timeout=3)
    done.check(f"upload to {path[:200]} on {target.name}")
    said = done.stdout.text.split()
    return Transferred(size, sha256, done.duration_ms, replaced="replaced" in said, in_place="in-place" in said)


def download_into(
    connector: Connector, target: Target, path: str, sink: Sink, *, timeout: float, max_bytes: int | None = None
) -> Transferred:
    """Stream the file's raw bytes into `sink`, which holds nothing of value if this raises."""
    receiver = _Receiver(sink, max_bytes)
    too_large = sh('[ "$(size_of "$path")" -le @most@ ] || fail @why@', most=max_bytes or 0, why=receiver.limit)
    # One pass, so that a growing log still matches its digest, which follows it on the same stream.
    send = piped(sh("cat <&7"), sh("{ tee /dev/fd/5 | digest; } 5>&4"))
    opened = confinement.open_file(target, path, confined=False)
    script = join(opened, DIGEST, sh("") if max_bytes is None else too_large, send)
    done = connector.run(target, script, timeout=timeout, stdout=receiver)
    done.check(f"download {path[:200]} from {target.name}")
    sha256 = receiver.digest.hexdigest()
    if not receiver.trailer.startswith(sha256.encode()):
        raise Failed(f"Could not download {path[:200]} from {target.name}: what arrived does not match its SHA-256.")
    return Transferred(receiver.size, sha256, done.duration_ms)


def download(
    connector: Connector,
    target: Target,
    path: str,
    destination: Path,
    *,
    timeout: float,
    overwrite: bool = False,
    max_bytes: int | None = None,
) -> Transferred:
    """Save the file as `destination`. A new file is readable by its owner alone."""
    try:
        destination = destination.resolve()
        _require_room(destination, overwrite)
        draft = destination.with_name(draft_name())
        draft.touch(0o600, exist_ok=False)
        try:
            with draft.open("wb") as file:
                transferred = download_into(connector, target, path, file, timeout=timeout, max_bytes=max_bytes)
            _require_room(destination, overwrite)
            if replaced := destination.exists():
                draft.chmod(destination.stat().st_mode)
            draft.replace(destination)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise Failed(f"Could not write {destination}: {error.strerror}.") from error
    return replace(transferred, replaced=replaced)


class _Receiver:
    """Passes on all but the last bytes of a stream: the node's digest of the rest."""

    def __init__(self, sink: Sink, max_bytes: int | None) -> None:
        self.limit = f"it is larger than the limit of {max_bytes} bytes"
        self.digest = hashlib.sha256()
        self.size = 0
        self.trailer = b""
        self._sink = sink
        self._max_bytes = max_bytes

    def write(self, chunk: bytes) -> None:
        data = self.trailer + chunk
        content, self.trailer = data[:-_DIGEST_LINE], data[-_DIGEST_LINE:]
        self.size += len(content)
        if self._max_bytes is not None and self.size > self._max_bytes:
            raise Failed(f"Could not download the file: {self.limit}.")
        self.digest.update(content)
        self._sink.write(content)


def _require_room(destination: Path, overwrite: bool) -> None:
    if destination.exists() and not destination.is_file():
        raise Failed(f"{destination} exists and is not a regular file.")
    if destination.exists() and not overwrite:
        raise Failed(f"{destination} already exists. Pass overwrite: true to replace it.")


def _digest_of(source: BinaryIO) -> str:
    source.seek(0)
    digest = hashlib.sha256()
    while chunk := source.read(1 << 20):
        digest.update(chunk)
    return digest.hexdigest()


def draft_name() -> str:
    return f".stardust-{secrets.token_hex(8)}.part"
