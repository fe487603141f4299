"""Listing a folder and reading the start of a file."""

import re
import stat
from dataclasses import dataclass, replace

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote import confinement
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.output import MARGIN, Capture, Output, decode
from stardust_mcp.remote.shell import join, sh
from stardust_mcp.remote.target import Target

MAX_ENTRIES = 2000

# No name holds a slash or a NUL, so those are the separators. An entry that vanishes meanwhile is left out.
_LIST = """command -v stat >/dev/null && command -v xargs >/dev/null || fail 'it needs stat and xargs'
LC_ALL=C
each() {
  count=0
  for name in ./.[!.]* ./..?* ./*; do
    [ -e "$name" ] || [ -L "$name" ] || continue
    "$1" "$name"
    [ $((count += 1)) -le @most@ ] || break
  done
  return 0
}
word() { printf '%s\\0' "$1"; }
link() { [ ! -L "$1" ] || { word ''; word "$1"; readlink "$1"; }; }
{ word .; each word; } | xargs -0 stat $(stat_format %f/%s/%U/%G/%n/ %Xp/%z/%Su/%Sg/%N/) 2>/dev/null
each link"""
_ENTRY = re.compile(rb"([0-9a-f]+)/(\d+)/([^/]*)/([^/]*)/\./([^/]+)/\n")
_TYPES = {stat.S_IFDIR: "dir", stat.S_IFREG: "file", stat.S_IFLNK: "link"}
_READ = 'printf %020d "$(size_of "$path")" && head -c @count@ <&7'
_SIZE_DIGITS = 20


@dataclass(frozen=True)
class Entry:
    name: str
    type: str
    size_bytes: int
    owner: str
    group: str
    link_target: str | None


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    truncated: bool


def list_folder(connector: Connector, target: Target, path: str, *, confined: bool, timeout: float) -> Listing:
    raw = Capture(16 << 20)
    script = join(confinement.enter_folder(target, path, confined=confined), sh(_LIST, most=MAX_ENTRIES))
    confinement.check(connector.run(target, script, timeout=timeout, stdout=raw), target, path, "list")
    table, *words = bytes(raw.data).split(b"\0")
    if b"/./\n" not in table:  # the folder itself
        raise Failed(f"Could not list {path[:200]} on {target.name}: its stat is neither GNU's, BusyBox's nor BSD's.")
    links = {name[2:]: value.removesuffix(b"\n") for name, value in zip(words[::2], words[1::2], strict=False)}

    def text(data: bytes) -> str:
        return connector.redact(decode(data))

    entries = [
        Entry(
            name=text(name),
            type=_TYPES.get(stat.S_IFMT(int(mode, 16)), "other"),
            size_bytes=int(size),
            owner=decode(owner),
            group=decode(group),
            link_target=text(links[name]) if name in links else None,
        )
        for mode, size, owner, group, name in _ENTRY.findall(table)
    ]
    return Listing(entries[:MAX_ENTRIES], len(entries) > MAX_ENTRIES)


def read(connector: Connector, target: Target, path: str, *, max_bytes: int, confined: bool, timeout: float) -> Output:
    """The file's first `max_bytes`, redacted. Only that much and a margin cross the network."""
    count = max_bytes + MARGIN + 1
    raw, content = Capture(_SIZE_DIGITS + count), Capture(max_bytes)
    script = join(confinement.open_file(target, path, confined=confined), sh(_READ, count=count))
    confinement.check(connector.run(target, script, timeout=timeout, stdout=raw), target, path, "read")
    content.write(bytes(raw.data[_SIZE_DIGITS:]))
    # Files under /proc and /sys misstate their size, so it counts only when we did not reach the end.
    size = max(int(raw.data[:_SIZE_DIGITS]), count) if content.total >= count else content.total
    return replace(content.output(connector.redact), total_bytes=size)
