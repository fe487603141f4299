"""Reading a small file whole, and later replacing it only if it is still the same. Each is one round trip."""

import hashlib
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from stardust_mcp.protocol.failures import Failed, InvalidParams
from stardust_mcp.remote import confinement
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import require_absolute
from stardust_mcp.remote.output import Capture, Completed
from stardust_mcp.remote.sections import ADMIN_PATH
from stardust_mcp.remote.shell import join, sh
from stardust_mcp.remote.target import Target
from stardust_mcp.remote.transfer import DIGEST

_OUTSIDE = 77
_OUTPUT_BYTES = 8192
_HEADER_BYTES = 8192

# A path that does not resolve is judged by its nearest parent that does, so a refusal says nothing about what exists.
# A file with further hard links lies inside a root only if all of its names do.
_READ = """path=@path@ rest=
until [ -e "$path" ] && resolve "$path"; do
  [ "$path" != / ] || fail 'readlink -f does not work on this node'
  rest=/${path##*/}$rest; path=${path%/*}; path=${path:-/}
done
path=${real%/}$rest
index=0 found= top=
for root in @roots@; do
  if resolve "$root"; then
    case $path/ in "${real%/}"/*) [ ${#real} -le ${#top} ] || found=$index top=$real ;; esac
  fi
  index=$((index + 1))
done
outside() { found=; @when_outside@; }
[ -n "$found" ] || outside
report() { printf '%s\\0' "$path" "$found" "$@"; }
may_write() { [ -w "$1" ] && echo writable; }
if [ ! -e "$path" ]; then
  [ ! -L "$path" ] || fail 'it is a link that leads nowhere'
  folder=${path%/*}/
  [ ! -d "$folder" ] || [ -x "$folder" ] || fail 'permission denied'
  report '' "$([ -d "$folder" ] && may_write "$folder")"
  exit
fi
[ -f "$path" ] || fail 'it is not a regular file'
[ -r "$path" ] || fail 'permission denied'
exec 7<"$path"
if [ -d /proc/self/fd ]; then resolve /proc/self/fd/7 && [ "$real" = "$path" ] || fail 'it was moved just now'; fi
facts=$(stat $(stat_format %h/%i/%a %l/%i/%p) "$path") || fail 'stat cannot tell its mode'
links=${facts%%/*} inode=${facts#*/}
if [ -n "$found" ] && [ "$links" -gt 1 ]; then
  [ $(find "$top" -xdev -inum "${inode%/*}" -exec echo \\; 2>/dev/null | wc -l) -ge "$links" ] || outside
fi
report "${facts##*/}" "$(may_write "$path")"
head -c @count@ <&7"""

# The draft's name starts with a dot, which keeps it out of an `include conf.d/*`. A rename would cut off other hard
# links, and cannot give the file an owner that we may not name, so then the file is written in place.
_WRITE = """file=./@name@ expected=@expected@ wanted=@wanted@ mode=@mode@
fail() { printf '%s\\n' "$1" >&2; exit @not_written@; }
@digest@
is() { if [ -e "$file" ]; then [ -f "$file" ] && [ "$(digest <"$file")" = "$1" ]; else [ -z "$1" ]; fi; }
check() { is "$expected" && return; is "$wanted" || exit @changed@; cat >/dev/null; exit 0; }
set_mode() { [ -z "$mode" ] || chmod "$mode" "$1"; }
cd -P @folder@ 2>/dev/null && [ "${PWD%/}/" = @folder@ ] && [ ! -L "$file" ] || exit @changed@
draft=./@draft@ elsewhere=${TMPDIR:-/tmp}/@draft@
@after_interruption@
[ -n "$expected" ] && [ -n "$wanted" ] && [ -f "$file" ] || check
[ -n "$wanted" ] || { rm -f "$file" || exit @not_written@; exit 0; }
trap 'rm -f "$draft" "$draft.old"' EXIT
if [ -z "$expected" ]; then
  (set -C; [ -z "$mode" ] || umask 077; cat >"$draft") && set_mode "$draft" || exit @not_written@
else
  if [ -w . ] && [ -z @in_place@ ]; then
    (umask 077; cp -a "$file" "$draft" 2>/dev/null; [ -w "$draft" ] || chmod u+w "$draft" 2>/dev/null; cat >"$draft")
  else
    draft=$elsewhere; (umask 077; set -C; cat >"$draft")
  fi || exit @not_written@
fi
[ "$(digest <"$draft")" = "$wanted" ] || fail 'what arrived does not match its SHA-256'
[ -n "$expected" ] || { check; mv "$draft" "$file" || exit @not_written@; exit 0; }
set -- $(stat -c %h:%u:%g:%a "$file" "$draft" 2>/dev/null || stat -f %l:%u:%g:%p "$file" "$draft")
[ $# = 2 ] || fail 'stat cannot tell its owner and mode'
if [ "$draft" != "$elsewhere" ] && [ "$1" = "$2" ]; then
  set_mode "$draft" || exit @not_written@
  check
  mv -f "$draft" "$file" 2>/dev/null && { trap - EXIT; exit 0; }
fi
[ -z @atomic_only@ ] ||
  fail 'a rename cannot replace it: its folder is read-only, or it is a mount, has hard links or another owner'
(umask 077; set -C; cat "$file" >"$draft.old") || exit @not_written@
check
cat "$draft" >"$file" || { is "$expected" || cat "$draft.old" >"$file" && exit @not_written@; exit 1; }
set_mode "$file"
"""
# The earlier write may have left its drafts, or never have happened.
_AFTER_INTERRUPTION = 'rm -f "$draft" "$draft.old" "$elsewhere" "$elsewhere.old" 2>/dev/null; check'
_WRITE_THEN_RUN = """(@write@) || exit
exec </dev/null
FILE=@path@; export FILE
[ -z @validate@ ] || sh -c @validate@ || exit @invalid@
[ -z @reload@ ] || sh -c @reload@ || exit @not_reloaded@"""


class OutsideRoots(Failed):
    """Raised before anything is read."""


class Stopped(IntEnum):
    """The exit codes that tell how far `rewrite` got. After any other failure, that is not known."""

    CHANGED = 71  # the file is not the expected one, and was left alone
    NOT_WRITTEN = 72  # it is as it was
    INVALID = 73
    NOT_RELOADED = 74


@dataclass(frozen=True, repr=False)  # no repr: a file may hold secrets
class Snapshot:
    path: str  # with links resolved
    root: int | None  # the index of the innermost root that holds it
    content: bytes | None  # None if there is no such file
    mode: str
    writable: bool  # by the login user. For a missing file, whether its folder is


@dataclass(frozen=True, repr=False, kw_only=True)
class Rewrite:
    path: str  # that of a Snapshot
    expected: bytes | None  # None stands for no file, here and in `content`
    content: bytes | None
    draft: str  # the name of its temporary file
    mode: str = ""  # empty keeps the file's own
    validate: str = ""
    reload: str = ""


def snapshot(
    connector: Connector,
    target: Target,
    path: str,
    *,
    roots: Sequence[str],
    confined: bool,
    max_bytes: int,
    timeout: float,
) -> Snapshot:
    """The file's raw bytes. If `confined`, it must lie under one of the `roots`, which none with `..` does."""
    read = sh(
        _READ,
        path=require_absolute("The path", path),
        roots=() if ".." in path.split("/") else roots,
        when_outside=sh("exit @code@", code=_OUTSIDE) if confined else sh(":"),
        count=max_bytes + 1,
    )
    raw = Capture(_HEADER_BYTES + max_bytes)
    done = connector.run(target, join(confinement.FUNCTIONS, read), timeout=timeout, stdout=raw)
    if done.exit_code == _OUTSIDE:
        raise OutsideRoots(f"{path[:200]} leads elsewhere on {target.name}, by a symbolic or a hard link.")
    done.check(f"read {path[:200]} on {target.name}")
    *fields, content = bytes(raw.data).split(b"\0", 4)
    real, root, mode, writable = (field.decode(errors="surrogateescape") for field in fields)
    if len(content) > max_bytes:
        raise InvalidParams(f"{path[:200]} on {target.name} is larger than the limit of {max_bytes} bytes.")
    return Snapshot(real, int(root) if root else None, content if mode else None, mode[-4:], bool(writable))


def rewrite(
    connector: Connector,
    target: Target,
    change: Rewrite,
    *,
    timeout: float,
    after_interruption: bool = False,
    in_place: bool = False,
    atomic_only: bool = False,
    on_start: Callable[[], None] | None = None,
) -> Completed:
    """Writes, validates and reloads, with all output on stdout. A file that has the content already is accepted.

    `in_place` needs no room on the file's own disk. `atomic_only` fails rather than write in place, where a kill
    could leave half a file.
    """
    folder, _, name = change.path.rpartition("/")
    write = sh(
        _WRITE,
        folder=f"{folder}/",
        name=name,
        digest=DIGEST,
        draft=change.draft,
        expected=_digest_line(change.expected),
        wanted=_digest_line(change.content),
        mode=change.mode,
        in_place="yes" * in_place,
        atomic_only="yes" * atomic_only,
        after_interruption=sh(_AFTER_INTERRUPTION if after_interruption else ""),
        changed=Stopped.CHANGED.value,
        not_written=Stopped.NOT_WRITTEN.value,
    )
    steps = sh(
        _WRITE_THEN_RUN,
        write=write,
        path=change.path,
        validate=change.validate,
        reload=change.reload,
        invalid=Stopped.INVALID.value,
        not_reloaded=Stopped.NOT_RELOADED.value,
    )
    return connector.run(
        target,
        join(sh("exec 2>&1"), ADMIN_PATH, steps),
        timeout=timeout,
        stdin=io.BytesIO(change.content) if change.content else None,
        max_bytes=_OUTPUT_BYTES,
        keep="tail",
        on_start=on_start,
    )


def _digest_line(content: bytes | None) -> str:
    return "" if content is None else f"{hashlib.sha256(content).hexdigest()}  -"
