"""What processes hold open: deleted files that still take space, and too many descriptors."""

import re
from collections import defaultdict

from stardust_mcp.remote.findings.evidence import (
    FULL_PERCENT,
    Evidence,
    Finding,
    NotChecked,
    Results,
    Severity,
    brief,
    graded,
    size,
)
from stardust_mcp.remote.sections import percent
from stardust_mcp.remote.shell import sh

_NEAR_LIMIT_PERCENT = 80
_AT_LIMIT_PERCENT = 95
_WORTH_A_MENTION = 1 << 20
_WORTH_A_WARNING = 1 << 30

# One ls for all processes, since a busy node has too many descriptors for a command each. A name can imitate a line
# of ls, so only numbers are taken from it, and stat confirms that the file has no link left.
_SCAN = r"""cd /proc && [ -d self/fd ] && command -v stat >/dev/null && command -v xargs >/dev/null || exit
[ -d 1 ] || echo hidden
one_line=$(ls -qd . >/dev/null 2>&1 && echo -q)
table=$({ bounded 5 ls -ln $one_line [0-9]*/fd 2>&1; echo "exit $?"; } | awk -v near=@near@ '
  /^[0-9]+\/fd:$/ { pid = $0 + 0; next }
  /^ls: .*(Permission denied|not permitted)/ { if (match($0, /[0-9]+\/fd/)) denied[substr($0, RSTART, RLENGTH)]; next }
  /^l/ && match($0, / [0-9]+ -> /) {
    count[pid]++
    if (/ \(deleted\)$/ && !/ -> \/memfd:/) print "held " pid "/fd/" (substr($0, RSTART + 1) + 0)
  }
  { last = $0 }
  END {
    for (pid in count) {
      file = pid "/limits"
      while ((getline line <file) > 0)
        if (line ~ /^Max open files/ && split(line, word, " ") && word[4] + 0 && count[pid] * 100 >= word[4] * near)
          print "descriptors", pid, count[pid], word[4]
      close(file)
    }
    for (each in denied) refused++
    if (refused) print "denied", refused
    if (last !~ /^exit [012]$/) print "unfinished"
  }') || exit
rows() { printf '%s\n' "$table" | sed -n "s/^$1 //p"; }
identify() {
  printf 'process %s /%s %s\n' "$1" "$(sed -n 's|.*/\([^/ ]*\.service\)$|\1|p' "$1/cgroup" | head -n 1)" \
    "$(tr -d '\n' <"$1/comm")"
}
printf '%s\n' "$table" | grep -v '^held '
rows descriptors | head -n 50 | while read -r pid _; do identify "$pid"; done
files=$(rows held | bounded 3 xargs stat -L -c '%b %B %h %d:%i %n' 2>/dev/null)
[ $? != 137 ] || echo unfinished
printf '%s\n' "$files" | awk '$1 >= 64 && $3 == 0 { split($5, part, "/")
  if (!seen[$4, part[1]]++ && holders[$4]++ < 4) print }' | sort -rn | head -n 40 |
while read -r blocks unit _ id link; do
  printf 'deleted %s %s %s %s %s\n' "${link%%/*}" "$id" $((blocks * unit)) \
    "$(bounded 1 stat -f -c '%S %b %f %a' "$link" || echo 0 0 0 0)" "$(readlink "$link" | tr -d '\n')"
  identify "${link%%/*}"
done
read -r used _ most <sys/fs/file-nr && echo "system $used $most"
true"""
SECTIONS = {"open_files": sh(_SCAN, near=_NEAR_LIMIT_PERCENT)}

_DELETED = re.compile(
    r"deleted (?P<pid>\d+) (?P<id>\S+) (?P<bytes>\d+) (?P<disk>\d+ \d+ \d+ \d+) (?P<path>.*) \(deleted\)", re.ASCII
)
_NAMED_HOLDERS = 3


def deleted_files(evidence: Evidence) -> Results:
    yield from _gaps(evidence.sections.get("open_files"))
    holders: dict[str, list[re.Match[str]]] = defaultdict(list)
    for row in _rows(evidence, _DELETED):
        holders[row["id"]].append(row)
    for rows in holders.values():
        held = int(rows[0]["bytes"])
        block, total, free, available = map(int, rows[0]["disk"].split())
        share, usage = percent(held, total * block) or 0, percent(total - free, total - free + available) or 0
        if share >= 1 and usage >= FULL_PERCENT:
            severity = Severity.CRITICAL
        elif share >= 5 or held >= _WORTH_A_WARNING:
            severity = Severity.WARNING
        elif held >= _WORTH_A_MENTION:
            severity = Severity.INFO
        else:
            continue
        pids = sorted(int(row["pid"]) for row in rows)
        who = ", ".join(_process(evidence, pid) for pid in pids[:_NAMED_HOLDERS])
        yield Finding(
            severity,
            f"The deleted file {brief(rows[0]['path'])} still takes {size(held)}"
            + (f" of a disk that is {usage:.0f}% full" if total else "")
            + f". It is held open by {who}{' and others' * (len(pids) > _NAMED_HOLDERS)}. "
            "The space returns once it is closed, as by a restart.",
        )


def descriptor_limits(evidence: Evidence) -> Results:
    for row in _rows(evidence, re.compile(r"descriptors (\d+) (\d+) (\d+)", re.ASCII)):
        pid, used, limit = map(int, row.groups())
        if severity := graded(percent(used, limit), _NEAR_LIMIT_PERCENT, _AT_LIMIT_PERCENT):
            yield Finding(severity, f"{_process(evidence, pid)} has {used} open files, and its limit is {limit}.")
    for row in _rows(evidence, re.compile(r"system (\d+) (\d+)", re.ASCII)):
        used, limit = map(int, row.groups())
        if severity := graded(percent(used, limit), _NEAR_LIMIT_PERCENT, _AT_LIMIT_PERCENT):
            yield Finding(severity, f"The system has {used} open files, and fs.file-max is {limit}.")


def _gaps(lines: list[str] | None) -> Results:
    what = "Deleted files and open-file limits"
    if lines is None:
        yield NotChecked(what, "they need Linux's /proc, awk, stat and xargs")
        return
    if "unfinished" in lines:
        yield NotChecked(f"{what} of some processes", "listing them took too long")
    if "hidden" in lines:
        yield NotChecked(f"{what} of other users' processes", "/proc hides them from the login user")
    for count in (line.removeprefix("denied ") for line in lines if line.startswith("denied ")):
        yield NotChecked(f"{what} of {count} processes", "the login user may not read their /proc/PID/fd")


def _rows(evidence: Evidence, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    return list(filter(None, map(pattern.fullmatch, evidence.sections.get("open_files", []))))


def _process(evidence: Evidence, pid: int) -> str:
    """Such as "nginx (pid 812, unit nginx.service, command nginx -g daemon off;)"."""
    found = _rows(evidence, re.compile(rf"process {pid} /(\S*) (.+)"))
    unit, name = found[0].groups() if found else ("", "A process")
    command = next((brief(each.command, 100) for each in evidence.processes if each.pid == pid), name)
    details = [f"pid {pid}", unit and f"unit {unit}", command != name and f"command {command}"]
    return f"{name} ({', '.join(each for each in details if each)})"
