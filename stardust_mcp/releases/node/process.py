"""The `process` runner: the app runs in a process group of its own, led by a small shell.

That shell lives as long as anything holds the app's output, and takes the rest of the group with it. So one process
tells whether the app runs. It is known by its id and its start time together, since ids are used again.

A daemon leaves the group. Where there is /proc, it is found by two marks that it inherits: a variable, which survives
closing all files, and an open file, which survives a new process title.
"""

import re

from stardust_mcp.releases.models import Launch, Restart
from stardust_mcp.releases.node import app_log, layout, supervisor
from stardust_mcp.remote.shell import Script, join, sh

GRACE_SECONDS = 10
ENDED = "[the start command ended with exit code"
_ONE_PROGRAM = re.compile(r"(?!(?:exec|eval|time|\.) )[\w./-]+(?: [^;&|()`\n]*)?")

_FUNCTIONS = """born() {
  [ -d /proc/self ] || { echo $(ps -o lstart= -p "$1"); return; }
  stat=$(cat "/proc/$1/stat" 2>/dev/null) || return
  set -- ${stat##*) }
  [ "$1" = Z ] || echo ${20} $(cat /proc/sys/kernel/random/boot_id 2>/dev/null)
}
alive() {
  since=
  { read -r leader since <@folder@/"${1:-.leader}"; } 2>/dev/null &&
    [ "$leader" -gt 1 ] 2>/dev/null && [ -n "$since" ] && [ "$(born "$leader")" = "$since" ]
}
ends_within() {
  tries=$(($1 * 20))
  while alive "$2"; do [ $((tries -= 1)) -gt 0 ] || return; sleep 0.05; done
}
in_new_session() {
  if command -v setsid >/dev/null; then exec setsid "$@"; else exec perl -MPOSIX -e 'setsid; exec @ARGV' "$@"; fi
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
_LEADER = """exec >/dev/null 2>&1
trap '' TERM
leader=$$ since=$(born $$)
echo "$leader $since" >.leader-next && mv -f .leader-next .leader || exit
@before@
{
  trap - TERM
  export APP_TRACKING_ID="$leader $since"
  @app@ 9<.leader
  code=$?
  echo $code >.exit
  echo @ended@ "$code]"
  @after@
} 2>&1 | (@write_log@)
kill_marked
kill -s KILL 0"""
# It is no child of ours, or a cancel would kill it with us.
_UNSUPERVISED = """(in_new_session /bin/sh -c @leader@ </dev/null >>app.log 2>&1 &)"""
_START = """cd @folder@ || exit
if alive || alive .supervisor; then exit; fi
rm -f .leader app.pid .exit .crashes .supervise
@detach@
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
elif alive .supervisor; then echo running; echo restarting
else echo stopped; fi"""
# The leader of an earlier release wrote it only to the log.
_EXIT_CODE = r"""cd @folder@ && { cat .exit || cut -d ' ' -f 3 .crashes ||
  tail -n 1 app.log | sed -n 's/.*start command ended with exit code \([0-9]*\)]$/\1/p'; } 2>/dev/null"""


def start(launch: Launch) -> Script:
    functions = _functions(launch)
    if launch.restart != Restart.ALWAYS:
        detach = sh(_UNSUPERVISED, leader=_leader(launch, before=sh(""), after=sh("")).text)
        return join(functions, sh(_START, folder=launch.home, detach=detach))
    leader = _leader(launch, before=supervisor.STILL_WANTED, after=supervisor.END_THE_REST)
    detach = supervisor.start(launch, functions, leader)
    return join(functions, sh(_START, folder=launch.home, detach=detach), supervisor.add_at_boot(launch))


def stop(launch: Launch) -> Script:
    """It looks for a supervisor whatever the settings say."""
    stop_app = sh(_STOP, folder=launch.home, grace=GRACE_SECONDS)
    return join(_functions(launch), supervisor.stop(launch), stop_app, supervisor.remove_at_boot(launch))


def status(launch: Launch) -> Script:
    return join(_functions(launch), sh(_STATUS, folder=launch.home), supervisor.crashes(launch))


def exit_code(launch: Launch) -> Script:
    return sh(_EXIT_CODE, folder=launch.home)


def _leader(launch: Launch, *, before: Script, after: Script) -> Script:
    command = launch.start_command.strip()
    app = sh(
        "echo $$ >@folder@/app.pid\n@exec@ @command@",
        folder=launch.home,
        exec=sh("exec" if _ONE_PROGRAM.fullmatch(command) else ""),  # so that the id is the app's, not a shell's
        command=Script.raw(command),
    )
    in_release = layout.in_release(launch, app)
    body = sh(_LEADER, app=in_release, before=before, after=after, ended=ENDED, write_log=app_log.write())
    return join(_functions(launch), body)


def _functions(launch: Launch) -> Script:
    return sh(_FUNCTIONS, folder=launch.home)
