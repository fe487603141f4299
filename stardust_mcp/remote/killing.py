"""The shell code with which a node kills a script and all that it started, and then looks at what is left.

A script's processes are its process group and, again and again, their children and the groups and sessions that they
lead: `timeout`, `su` and `sudo` all leave the group. A daemon, which has left both its parent and its session, is
meant to stay. It is only named, where a variable in its environment gives it away.
"""

from stardust_mcp.remote.shell import sh

TRACKING_VARIABLE = "SCRIPT_TRACKING_ID"
REPORT = b"killed"

# Rows of: pid, parent, group, session, state, start time, name. BSD's ps has no common word for the session.
# cat reads the files, because mawk gives up if a process ends between its open and its read.
_TABLE = sh(
    r"""if [ -r /proc/self/stat ]; then
  cat /proc/[0-9]*/stat 2>/dev/null | awk 'NF < 20 { begun = begun $0; next }  # a name with a line break
  {
    text = begun $0; begun = ""
    if (!match(text, /\(.*\) /)) next
    split(substr(text, RSTART + RLENGTH), f, " ")
    state = f[18] > 1 ? "S" : f[1]  # a zombie with threads still runs
    print text + 0, f[2], f[3], f[4], state, f[20], substr(text, RSTART + 1, RLENGTH - 3) }'
else
  ps -A -o pid= -o ppid= -o pgid= -o stat= -o lstart= -o ucomm= | awk '{ print $1, $2, $3, $3, $4, $6 $7 $8, $10 }'
fi"""
)
# Prints pid/start/name for each. `known` carries on a family whose parents are dead, unless an id is in use again.
# The group's leader and the login's shell are spared, since the connection ends with them.
_FAMILY = r"""{ parent[$1] = $2; group[$1] = $3; session[$1] = $4; state[$1] = $5; start[$1] = $6; name[$1] = $7 }
END {
  if (group[self] <= 1) exit 1
  ours[group[self]]; killer[self]
  for (n = split(ENVIRON["known"], list, " "); n; n--) {
    split(list[n], was, "/")
    if (!(was[1] in start) || was[2] == "" || start[was[1]] == was[2]) ours[was[1]]
  }
  do {
    more = 0
    for (pid in parent) {
      if (!(pid in killer) && (parent[pid] in killer)) { killer[pid]; more = 1 }
      if (!(pid in ours) && (parent[pid] in ours || group[pid] in ours || session[pid] in ours)) { ours[pid]; more = 1 }
    }
  } while (more)
  for (pid in parent) if (pid in ours && !(pid in killer) && pid != shell && pid != group[self] && state[pid] !~ /^Z/) {
    gsub(/[^A-Za-z0-9._:-]/, "_", name[pid])
    print pid "/" start[pid] "/" substr(name[pid], 1, 20)
  }
}"""

# Runs as a process of its own, with $_shell and $_token set. All are frozen first, so that none sees another end and
# goes on to its next command. Where other users' processes are hidden, PID 1 is too, and nothing is reported.
KILL_ALL = sh(
    r"""trap '' HUP PIPE
LC_ALL=C known=; export LC_ALL known
look() {
  table=$(@table@) && left=$(printf '%s\n' "$table" | awk -v self=$$ -v shell="$_shell" @family@) || exit
  known="$known $left" pids=
  for entry in $left; do pids="$pids ${entry%%/*}"; done
}
look
kill -s STOP "$_shell" $pids
for round in 1 2 3 4 5 6 7 8 9 10; do
  look
  [ -n "$pids" ] || break
  case $round:$(kill -s KILL $pids 2>&1) in [13]:*'not permitted'*) sudo -n kill -s KILL $pids >/dev/null ;; esac
  [ $round = 1 ] || sleep 0.1
done
known="$known $(grep -l @variable@="$_token" /proc/[0-9]*/environ | tr -cd '0-9\n')"
look
case "
$table" in *"
1 "*) set -- $left; printf '\036%s %s %s %.600s\n' "$_token" @report@ $# "$*" ;; esac""",
    table=_TABLE,
    family=_FAMILY,
    variable=TRACKING_VARIABLE,
    report=REPORT.decode(),
)


def survivors(report: bytes) -> tuple[str, ...]:
    """Each as "pid (name)". A long list arrives cut, so the rest is counted."""
    _, count, *entries = report.decode(errors="replace").split()
    named = [f"{parts[0]} ({parts[2]})" for entry in entries[:10] if len(parts := entry.split("/")) == 3]
    more = int(count) - len(named)
    return (*named, f"{more} more") if more else tuple(named)
