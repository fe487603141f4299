"""The `process` runner: the app runs in a process group of its own, led by a small shell.

That shell lives as long as anything holds the app's output, and takes the rest of the group with it. So one process
tells whether the app runs. It is known by its id and its start time together, since ids are used again.
"""

import re

from stardust_mcp.releases.models import Launch
from stardust_mcp.releases.node import layout
from stardust_mcp.remote.shell import Script, join, sh

GRACE_SECONDS = 10
_ROTATE_LOG_AT = 10 * 1024 * 1024
_ONE_PROGRAM = re.compile(r"(?!(?:exec|eval|time|\.) )[\w./-]+(?: [^;&|()`\n]*)?")

_FUNCTIONS = """born() {
  [ -d /proc/self ] || { echo $(ps -o lstart= -p "$1"); return; }
  stat=$(cat "/proc/$1/stat" 2>/dev/null) || return
  set -- ${stat##*) }
  [ "$1" = Z ] || echo ${20} $(cat /proc/sys/kernel/random/boot_id 2>/dev/null)
}
alive() {
  { read -r leader since <@folder@/.leader; } 2>/dev/null &&
    [ "$leader" -gt 1 ] 2>/dev/null && [ -n "$since" ] && [ "$(born "$leader")" = "$since" ]
}
ends_within() {
  tries=$(($1 * 20))
  while alive; do [ $((tries -= 1)) -gt 0 ] || return; sleep 0.05; done
}"""
_LEADER = """trap : TERM
echo "$$ $(born $$)" >.leader-next && mv -f .leader-next .leader || exit
{ @app@; echo "[the start command ended with exit code $?]"; } 2>&1 | (trap '' TERM; cat || exec cat >/dev/null)
kill -s KILL 0"""
_START = """cd @folder@ || exit
alive && exit
rm -f .leader app.pid
[ ! -f app.log ] || [ $(wc -c <app.log) -lt @rotate_at@ ] || mv -f app.log app.log.1
if command -v setsid >/dev/null; then set -- setsid; else set -- perl -MPOSIX -e 'setsid; exec @ARGV'; fi
"$@" /bin/sh -c @leader@ </dev/null >>app.log 2>&1 &
tries=500
until [ -s app.pid ]; do
  [ $((tries -= 1)) -gt 0 ] || { echo 'it did not start' >&2; exit 1; }
  sleep 0.02
done"""
_STOP = """if alive; then
  kill -TERM "-$leader"
  ends_within @grace@ || { echo 'It ignored SIGTERM, so it is killed.'; kill -KILL "-$leader"; ends_within 10; } ||
    { echo "process $leader does not end" >&2; exit 1; }
fi
rm -f @folder@/.leader @folder@/app.pid"""


def start(launch: Launch) -> Script:
    command = launch.start_command.strip()
    app = sh(
        "echo $$ >@folder@/app.pid\n@exec@ @command@",
        folder=launch.folder,
        exec=sh("exec" if _ONE_PROGRAM.fullmatch(command) else ""),  # so that the id is the app's, not a shell's
        command=Script.raw(command),
    )
    leader = join(_functions(launch), sh(_LEADER, app=layout.in_release(launch, app)))
    return join(_functions(launch), sh(_START, folder=launch.folder, leader=leader.text, rotate_at=_ROTATE_LOG_AT))


def stop(launch: Launch) -> Script:
    return join(_functions(launch), sh(_STOP, folder=launch.folder, grace=GRACE_SECONDS))


def status(launch: Launch) -> Script:
    report = 'if alive; then echo "running $(cat @folder@/app.pid 2>/dev/null)"; else echo stopped; fi'
    return join(_functions(launch), sh(report, folder=launch.folder))


def _functions(launch: Launch) -> Script:
    return sh(_FUNCTIONS, folder=launch.folder)
