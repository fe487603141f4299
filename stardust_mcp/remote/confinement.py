"""Keeping a read inside a target's `readable_paths`, with links resolved on the node."""

from stardust_mcp.protocol.failures import Forbidden
from stardust_mcp.remote.gates import require_absolute
from stardust_mcp.remote.output import Completed
from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Target

_OUTSIDE = 77

# `resolve` sets $real. The dot keeps a name's own trailing newlines from the shell.
# `stat_format GNU BSD` prints the option with which this node's stat takes a format, and that format.
FUNCTIONS = sh(
    """fail() { printf '%s\\n' "$1" >&2; exit 1; }
resolve() { real=$(readlink -f "$1" 2>/dev/null && echo .) && real=${real%??}; }
stat_format() { if stat -c %s / >/dev/null 2>&1; then printf '%s\\n' "-c $1"; else printf '%s\\n' "-f $2"; fi; }
size_of() { stat -L $(stat_format %s %z) "$1" 2>/dev/null || echo $(wc -c <"$1"); }"""
)
# A path that does not resolve is judged by its nearest parent that does, so a refusal says nothing about what exists.
_CONFINE = """allow() {
  nearest=$1
  until resolve "$nearest"; do
    [ "$nearest" != / ] || fail 'readlink -f does not work on this node'
    nearest=${nearest%/*}; nearest=${nearest:-/}
  done
  inside=$real
  for root in @roots@; do
    resolve "$root" && case $inside/ in "${real%/}"/*) return ;; esac
  done
  @exception@
  exit @outside@
}"""
_MOUNT_POINT = sh("""inside=$inside awk '$2 == ENVIRON["inside"] { n++ } END { exit !n }' /proc/mounts && return""")
# Checked again once it is open, in case a link was swapped in between.
OPEN_FILE = sh(
    """allow "$path"
[ -e "$path" ] || fail 'no such file, or no permission to reach it'
[ ! -d "$path" ] || fail 'it is a folder, not a regular file'
[ -f "$path" ] || fail 'it is not a regular file'
[ -r "$path" ] || fail 'permission denied'
exec 7<"$path"
[ ! -d /proc/self/fd ] || allow /proc/self/fd/7"""
)
_ENTER_FOLDER = sh(
    """allow "$path"
[ -e "$path" ] || fail 'no such folder, or no permission to reach it'
[ -d "$path" ] || fail 'it is not a folder'
cd -P "$path" 2>/dev/null && [ -r . ] || fail 'permission denied'
[ ! -d /proc/self/cwd ] || allow /proc/self/cwd"""
)


class OutsideReadablePaths(Forbidden):
    """Raised before anything is read. The same call needs the `shell` level."""


def open_file(target: Target, path: str, *, confined: bool) -> Script:
    """Leaves the regular file open on descriptor 7, or exits."""
    return join(guard(target, path, confined=confined), OPEN_FILE)


def guard(target: Target, path: str, *, confined: bool) -> Script:
    """Sets $path, and defines `allow PATH`, which exits unless that may be read. OPEN_FILE may follow."""
    return _guard(target, path, confined, sh(""))


def enter_folder(target: Target, path: str, *, confined: bool, or_mount_point: bool = False) -> Script:
    """Leaves the shell in the folder, or exits."""
    exception = _MOUNT_POINT if or_mount_point else sh("")
    return join(_guard(target, path, confined, exception), _ENTER_FOLDER)


def check(done: Completed, target: Target, path: str, doing: str) -> Completed:
    """`Completed.check` for a script that began with `open_file` or `enter_folder`."""
    if done.exit_code == _OUTSIDE:
        raise OutsideReadablePaths(
            f"{path[:200]} is outside the readable_paths of {target.name} "
            f"({', '.join(target.readable_paths) or 'it has none'}), once links are resolved. "
            "Other paths need the shell level."
        )
    return done.check(f"{doing} {path[:200]} on {target.name}")


def _guard(target: Target, path: str, confined: bool, exception: Script) -> Script:
    roots = [root for root in target.readable_paths if root.startswith("/")]
    allow = sh(_CONFINE, roots=roots, exception=exception, outside=_OUTSIDE) if confined else sh("allow() { :; }")
    return join(FUNCTIONS, allow, sh("path=@path@", path=require_absolute("The path", path)))
