"""An install's folder on its node.

releases/NAME/   one for each version, complete or absent
shared/          the shared paths
current          a link to one of them
env              the app's environment
app.log          what it printed, with the process and command runners

An app with an alternate port may run twice. Each copy then keeps its own `current`, `env`, log and pid files in
port-NUMBER/, which is its `Launch.home`. The `current` and `env` above follow the copy that serves.
"""

import re

from stardust_mcp.configs.published import Environment
from stardust_mcp.releases.models import Launch
from stardust_mcp.remote.shell import Script, join, sh

KEPT_RELEASES = 5
_CONFIG_MARK = "# config version "

_UNPACK = """cd @folder@ || exit
trap 'discard .incoming' EXIT
mkdir .incoming/files && tar -x@compressed@of .incoming/archive --no-same-permissions -C .incoming/files || exit
mkdir -p releases && mv .incoming/files releases/@release@"""
# A release may hold read-only folders, which rm alone cannot empty.
DISCARD = sh("""discard() { rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1"; rm -rf "$1"; }; }""")
# A release loses its name first, so that one which cannot be removed whole is never taken for complete.
_PRUNE = """cd @folder@/releases || exit
touch @newest@
room=@room@ failed=
for release in $(ls -t); do
  case $release in *-????????????) ;; *) continue ;; esac
  for kept in @kept@; do [ "$release" != "$kept" ] || continue 2; done
  ! cut -d ' ' -f 1 ../.to-move 2>/dev/null | grep -qxF "$release" || continue  # it holds shared files
  if [ "$room" -gt 0 ]; then room=$((room - 1)); else mv "./$release" ".old-$release.$$" || failed=1; fi
done
for old in .old-*; do discard "$old" || failed=1; done
[ -z "$failed" ]"""
_STAGE = """mkdir -p @folder@ && cd @folder@ || exit
umask 077
rm -f .env-before .env-next
{ [ ! -e env ] || cp -p env .env-before; } && cat >.env-next"""
# A rename, so that there is always a link. GNU and BusyBox say -T for "do not follow it", and BSD says -h.
_POINT = """rm -f .current-next && ln -s @release@ .current-next &&
{ mv -fT .current-next current 2>/dev/null || mv -fh .current-next current; }"""


def archive_path(launch: Launch) -> str:
    return f"{launch.folder}/.incoming/archive"


def log_path(launch: Launch) -> str:
    return f"{launch.home}/app.log"


def prepare(launch: Launch, release: str) -> Script:
    """Prints `present` if the release is there already."""
    script = """mkdir -p @folder@ && cd @folder@ || exit
if [ -e current ] && [ ! -L current ]; then echo "$PWD/current exists and is not a link" >&2; exit 1; fi
discard .incoming
if [ -d releases/@release@ ]; then echo present; else mkdir .incoming; fi"""
    return join(DISCARD, sh(script, folder=launch.folder, release=release))


def unpack(launch: Launch, release: str, *, compressed: bool) -> Script:
    return join(DISCARD, sh(_UNPACK, folder=launch.folder, release=release, compressed=sh("z" if compressed else "")))


def prune(launch: Launch, newest: str, *needed: str) -> Script:
    """Keeps these releases, and of the others the last used."""
    kept = sorted({newest, *needed} - {""})
    return join(DISCARD, sh(_PRUNE, folder=launch.folder, newest=newest, kept=kept, room=KEPT_RELEASES - len(kept)))


def stage_environment(launch: Launch) -> Script:
    """Takes the next environment from stdin, and keeps a copy of the present one for `restore`."""
    return sh(_STAGE, folder=launch.home)


def switch(launch: Launch, release: str) -> Script:
    point = _point(launch, release) if release else sh(":")
    return sh("cd @folder@ && mv -f .env-next env && @point@", folder=launch.home, point=point)


def restore(launch: Launch, release: str) -> Script:
    """Undoes `switch`, however far that got. It can be repeated."""
    script = """cd @folder@ || exit
if [ -e .env-before ]; then cp -p .env-before .env-next && mv -f .env-next env; else rm -f env; fi && @point@"""
    point = _point(launch, release) if release else sh("{ [ ! -L current ] || rm current; }")
    return sh(script, folder=launch.home, point=point)


def _point(launch: Launch, release: str) -> Script:
    return sh(_POINT, release=f"{'../' if launch.slot else ''}releases/{release}")


def facts(launch: Launch) -> Script:
    """Prints `release NAME` and `config NUMBER`."""
    script = """link=$(readlink @folder@/current 2>/dev/null) && echo "release ${link##*/}"
sed -n @mark@ @folder@/env 2>/dev/null"""
    return sh(script, folder=launch.home, mark=f"1s/^{_CONFIG_MARK}/config /p") if launch.folder else sh("")


def in_release(launch: Launch, command: Script) -> Script:
    """Runs the command as the app runs: in the current release if there is one, and with its environment."""
    enter = """cd -P @folder@/current 2>/dev/null || cd @top@ 2>/dev/null
[ ! -f @folder@/env ] || exec env UID= EUID= /bin/sh -c @load@ sh @folder@/env @command@"""
    # bash makes UID and EUID read-only, unless it inherits them.
    load = 'unset UID EUID; set -a; . "$1"; set +a; exec /bin/sh -c "$2"'
    setting = (
        sh(enter, folder=launch.home, top=launch.folder, load=load, command=command.text) if launch.folder else sh("")
    )
    port = sh("export PORT=@port@", port=launch.port) if launch.port else sh("")
    return sh("(@port@\n@setting@\nexec /bin/sh -c @command@)", port=port, setting=setting, command=command.text)


def for_one_command(launch: Launch, release: str, command: Script) -> Script:
    """Runs it in this release with the staged environment, and then removes that slot with its secrets."""
    assert launch.slot
    script = """trap @remove@ EXIT
@switch@ && cd current && @inside@"""
    remove = sh("rm -rf @home@", home=launch.home).text
    return sh(script, remove=remove, switch=switch(launch, release), inside=in_release(launch, command))


def environment_file(launch: Launch, environment: Environment, version: str) -> bytes:
    """Double quotes with these four escapes are read alike by sh and by systemd's EnvironmentFile."""
    own = {"RELEASE_VERSION": version, "PORT": str(launch.port or "")}
    variables = environment.variables | {name: value for name, value in own.items() if value}
    escaped = {name: re.sub(r'[\\"$`]', r"\\\g<0>", value) for name, value in variables.items()}
    lines = [f"{_CONFIG_MARK}{environment.version}", *(f'{name}="{value}"' for name, value in escaped.items())]
    return "".join(f"{line}\n" for line in lines).encode()
