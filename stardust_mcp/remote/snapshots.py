"""A file as it is on one node, for comparing. Its content is raw: the caller masks it before any of it is shown."""

import hashlib
import re
from dataclasses import dataclass

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote import confinement
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.output import Capture
from stardust_mcp.remote.shell import sh
from stardust_mcp.remote.target import Target

MAX_BYTES = 1 << 20

_MISSING = 66
# A file counts as missing only if the folder that would hold it can be looked into.
_READ = r"""(@open_file@
resolve "$path"; size=$(size_of "$path")
printf '%s\0%s\0' "$real" "$size"
[ "$size" -gt @most@ ] || { head -c $((@most@ + 1)) <&7; exit; }
for tool in sha256sum sha256 'shasum -a 256'; do
  ! command -v "${tool%% *}" >/dev/null || { $tool <&7; exit; }
done
fail 'it is larger than 1 MiB, and there is no sha256sum to compare it by'
)
code=$? path=@path@
[ "$code" = 1 ] && [ ! -e "$path" ] || exit "$code"
until [ -e "${path:-/}" ]; do path=${path%/*}; done
[ -d "${path:-/}" ] && [ ! -x "${path:-/}" ] || exit @missing@
exit 1"""


@dataclass(frozen=True, repr=False)  # no repr: a digest lets the file's secrets be guessed
class Snapshot:
    digest: str  # empty if there is no such file
    size: int = 0
    content: bytes | None = None  # None beyond MAX_BYTES
    real_path: str = ""

    @classmethod
    def of(cls, content: bytes, real_path: str = "") -> "Snapshot":
        return cls(hashlib.sha256(content).hexdigest(), len(content), content, real_path)


def of_file(connector: Connector, target: Target, path: str, *, confined: bool, timeout: float) -> Snapshot:
    open_file, raw = confinement.open_file(target, path, confined=confined), Capture(MAX_BYTES)
    script = sh(_READ, open_file=open_file, path=path, most=MAX_BYTES, missing=_MISSING)
    done = connector.run(target, script, timeout=timeout, stdout=raw)
    if done.exit_code == _MISSING:
        return Snapshot("")
    confinement.check(done, target, path, "read")
    if not (head := re.match(rb"([^\0]*)\0([0-9]{1,20})\0", raw.data)):
        raise Failed(f"Could not read {path[:200]} on {target.name}: its size cannot be told.")
    real_path, size, rest = head[1].decode(errors="surrogateescape"), int(head[2]), bytes(raw.data[head.end() :])
    if size > MAX_BYTES and re.match(rb"[0-9a-f]{64}\s", rest):
        return Snapshot(rest[:64].decode(), size, None, real_path)
    if max(size, len(rest)) > MAX_BYTES:
        raise Failed(f"Could not read {path[:200]} on {target.name}: it grows, or misstates its size.")
    return Snapshot.of(rest, real_path)
