"""`restart: always`: a shell that starts the app's leader again whenever it ends, and a crontab line for reboots.

Each copy of an app has its own, with these files in its home:

.supervise    the supervisor's script. A stop removes it first, and nothing starts without it
.supervisor   its id and start time
.crashes      the crashes in a row, when the app last started, and its last exit code
.at-boot      the crontab may have a line for it

The scripts use the functions of `process`.
"""

from stardust_mcp.releases.models import Launch
from stardust_mcp.remote.shell import Script, join, sh

STABLE_SECONDS = 60  # after running this long, an app's earlier crashes no longer count
MAX_DELAY_SECONDS = 30
NOT_AT_BOOT = "It will not start again after a reboot"

# The leader looks after writing its id, and a stop reads that id after removing the file. So one sees the other.
STILL_WANTED = sh("[ -f .supervise ] || exit")
# Workers that outlive a crash would hold the port, and keep the leader alive.
END_THE_REST = sh("trap '' TERM; kill -s TERM 0; (sleep 2; kill -s KILL 0) >/dev/null 2>&1 &")

_SUPERVISE = """cd @home@ || exit
exec </dev/null >/dev/null 2>&1
if alive .supervisor || alive; then exit; fi
self="$$ $(born $$)"
echo "$self" >.supervisor-$$ && mv -f .supervisor-$$ .supervisor || exit
note() { echo "$crashes $began $code" >.crashes-next && mv -f .crashes-next .crashes; }
crashes=0 delay=0 code=
while [ -f .supervise ] && [ "$(cat .supervisor)" = "$self" ]; do
  began=$(date +%s)
  note
  rm -f .leader .exit
  (in_new_session /bin/sh -c @leader@)
  alive
  [ -z "$since" ] || kill -KILL "-$leader"  # in case only the leader was killed
  kill_marked
  [ $(($(date +%s) - began)) -lt @stable@ ] || crashes=0 delay=0
  crashes=$((crashes + 1)) code=$(cat .exit)
  note
  echo "[it is started again in $delay s]" >>app.log
  sleep $delay
  delay=$((delay ? delay * 2 : 1))
  [ $delay -le @max_delay@ ] || delay=@max_delay@
done"""
# cron's PATH is shorter than a login's.
_LAUNCH = r"""printf %s "$PATH" >.path || exit
(mask=$(umask); umask 077; printf 'umask %s\n%s\n' "$mask" @script@ >.supervise-next) || exit
mv -f .supervise-next .supervise || exit
(/bin/sh .supervise </dev/null >>app.log 2>&1 &)"""
_DETACH = """PATH=$(cat @home@/.path) || exit
export PATH
[ "$1" = detached ] || in_new_session /bin/sh "$0" detached"""
# A crontab is replaced whole, so one that cannot be read is left alone. The lock keeps two sets' edits apart.
_EDIT_CRONTAB = r"""edit_crontab() (
  command -v crontab >/dev/null || { echo 'the node has no crontab'; exit 1; }
  ! command -v flock >/dev/null || [ ! -r "$HOME" ] || { exec 8<"$HOME"; flock 8; }
  table=$(crontab -l 2>/dev/null) || {
    said=$(LC_ALL=C crontab -l 2>&1)
    case $said in *'no crontab for'* | *"can't open"*'No such file'*) ;; *) echo "$said"; exit 1 ;; esac
  }
  { [ -z "$table" ] || printf '%s\n' "$table" | grep -avxF -e @line@; [ "$1" = remove ] || printf '%s\n' @line@; } |
    crontab - 2>&1
)"""
_ADD_AT_BOOT = """true >.at-boot
said=$(edit_crontab add) || { rm -f .at-boot; printf '%s: %s\\n' @not_at_boot@ "${said:-crontab failed}"; }"""
_STOP = """rm -f @home@/.supervise || exit
if alive .supervisor; then
  kill -KILL "-$leader"
  ends_within 10 .supervisor || { echo "its supervisor, process $leader, does not end" >&2; exit 1; }
fi
rm -f @home@/.supervisor @home@/.crashes @home@/.path"""
_REMOVE_AT_BOOT = """if [ -f @home@/.at-boot ]; then
  said=$(edit_crontab remove) && rm @home@/.at-boot || echo "Its line in the crontab stays, and does nothing: $said"
fi"""
_CRASHES = """if read -r crashes began code 2>/dev/null <@home@/.crashes && alive .supervisor; then
  if alive && [ $(($(date +%s) - began)) -ge @stable@ ]; then crashes=0; fi
  echo "crashes $crashes"
fi"""


def start(launch: Launch, functions: Script, leader: Script) -> Script:
    """Run it in the app's home."""
    limits = {"stable": STABLE_SECONDS, "max_delay": MAX_DELAY_SECONDS}
    loop = sh(_SUPERVISE, home=launch.home, leader=leader.text, **limits)
    return sh(_LAUNCH, script=join(functions, sh(_DETACH, home=launch.home), loop).text)


def stop(launch: Launch) -> Script:
    """Leaves the app running. Succeeds where there is no supervisor."""
    return sh(_STOP, home=launch.home)


def add_at_boot(launch: Launch) -> Script:
    """Prints a line that starts with NOT_AT_BOOT if it cannot."""
    if "%" in launch.home:  # some crons end the command there, and they differ in how it is escaped
        return sh("echo @said@", said=f"{NOT_AT_BOOT}: cron cannot run a path that holds %")
    return join(_edit_crontab(launch), sh(_ADD_AT_BOOT, not_at_boot=NOT_AT_BOOT))


def remove_at_boot(launch: Launch) -> Script:
    return join(_edit_crontab(launch), sh(_REMOVE_AT_BOOT, home=launch.home))


def crashes(launch: Launch) -> Script:
    """Prints `crashes NUMBER`."""
    return sh(_CRASHES, home=launch.home, stable=STABLE_SECONDS)


def _edit_crontab(launch: Launch) -> Script:
    command = sh("[ ! -f @script@ ] || /bin/sh @script@", script=f"{launch.home}/.supervise")
    return sh(_EDIT_CRONTAB, line=f"@reboot {command.text}")
