"""The `process` runner: the app runs in a process group of its own, led by a small shell.

That shell lives as long as anything holds the app's output, and takes the rest of the group with it. So one process
tells whether the app runs. It is known by its id and its start time together, since ids are used again.

A daemon leaves the group. Where there is /proc, it is found by two marks that it inherits: a variable, which survives
closing all files, and an open file, which survives a new process title.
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
  since=
  { read -r leader since <@folder@/.leader; } 2>/dev/null &&
    [ "$leader" -gt 1 ] 2>/dev/null && [ -n "$since" ] && [ "$(born "$leader")" = "$since" ]
}
ends_within() {
  tries=$(($1 * 20))
  while alive; do [ $((tries -= 1)) -gt 0 ] || return; sleep 0.05; done
}
kill_marked() {
  [ -n "$since" ] || return 0
  for round in 1 2 3 4 5 6 7 8 9 10; do
    marked=$(grep -lF "APP_TRACKING_ID=$leader $since" /proc/[0-9]*/environ 2>/dev/null | tr -cd '0-9\\n')
    for each in /proc/[0-9]*; do [ ! $each/fd/9 -ef @folder@/.leader ] || marked="$marked ${each#/proc/}"; done
    [ -n "$marked" ] || return 0
    kill -s KILL $marked 2>/dev/null
    sleep 0.1
  done
  return 1
}"""
_LEADER = """trap : TERM
leader=$$ since=$(born $$)
echo "$leader $since" >.leader-next && mv -f .leader-next .leader || exit
{ export APP_TRACKING_ID="$leader $since"; @app@ 9<.leader; echo "[the start command ended with exit code $?]"; } 2>&1 |
  (trap '' TERM; cat || exec cat >/dev/null)
kill_marked
kill -s KILL 0"""
_START = """cd @folder@ || exit
alive && exit
rm -f .leader app.pid
[ ! -f app.log ] || [ $(wc -c <app.log) -lt @rotate_at@ ] || mv -f app.log app.log.1
if command -v setsid >/dev/null; then set -- setsid; else set -- perl -MPOSIX -e 'setsid; exec @ARGV'; fi
("$@" /bin/sh -c @leader@ </dev/null >>app.log 2>&1 &)  # no child of ours, or a cancel would kill it with us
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
kill_marked || { echo "these processes do not end:" $marked >&2; exit 1; }
rm -f @folder@/.leader @folder@/app.pid"""
# A start command that ends in `&` is gone, and its id with it, while the app goes on.
_STATUS = """if alive; then
  read -r app 2>/dev/null <@folder@/app.pid && [ -n "$(born "$app")" ] || app=
  echo "running $app"
else echo stopped; fi"""


def start(launch: Launch) -> Script:
    command = launch.start_command.strip()
    app = sh(
        "echo $$ >@folder@/app.pid\n@exec@ @command@",
        folder=launch.home,
        exec=sh("exec" if _ONE_PROGRAM.fullmatch(command) else ""),  # so that the id is the app's, not a shell's
        command=Script.raw(command),
    )
    leader = join(_functions(launch), sh(_LEADER, app=layout.in_release(launch, app)))
    return join(_functions(launch), sh(_START, folder=launch.home, leader=leader.text, rotate_at=_ROTATE_LOG_AT))


def stop(launch: Launch) -> Script:
    return join(_functions(launch), sh(_STOP, folder=launch.home, grace=GRACE_SECONDS))


def status(launch: Launch) -> Script:
    return join(_functions(launch), sh(_STATUS, folder=launch.home))


def _functions(launch: Launch) -> Script:
    return sh(_FUNCTIONS, folder=launch.home)
