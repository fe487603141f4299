"""Programs for a node's PATH. Each function writes one into `folder`; `calls` reads back how it was run."""

import shlex
import subprocess
from pathlib import Path

from tests.support.programs import require


def install(folder, name, body):
    """A shell script that notes its arguments first. `$here` is its folder."""
    path = Path(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nhere={shlex.quote(str(path.parent))}\necho "$*" >>"$here/{name}.calls"\n{body}\n')
    path.chmod(0o755)
    return path


def calls(folder, name):
    path = Path(folder, f"{name}.calls")
    return path.read_text().splitlines() if path.exists() else []


def journalctl(folder, journal):
    """journalctl(1), where `journal` is every unit's. The tests' systemd has no journal; tests/vm has the real one."""
    install(folder, "journalctl", 'cat "$here/journal"')
    Path(folder, "journal").write_text(journal or "-- No entries --\n")


def crontab(folder):
    """crontab(1) over the file `table` beside it, which no cron reads."""
    install(
        folder,
        "crontab",
        """case $1 in
  -l) cat "$here/table" 2>/dev/null || { echo 'no crontab for you' >&2; exit 1; } ;;
  -) cat >"$here/table" ;;
  *) exit 2 ;;
esac""",
    )
    return Path(folder, "table")


def sysvinit(folder, *names):
    """The system's own `service` script over an init.d of ours, whose daemons are real processes."""
    install(folder, "systemctl", "echo offline; exit 1")
    script = Path(require("service")).read_text()
    assert "/etc/init.d" in script
    service = Path(folder, "service")
    service.write_text(script.replace("/etc/init.d", f"{folder}/init.d").replace("/run/systemd", f"{folder}/none"))
    service.chmod(0o755)
    for name in names:
        install(
            Path(folder, "init.d"),
            name,
            """pid=$0.pid
case $1 in
  start) sleep 60 & echo $! >"$pid"; echo started ;;
  stop) kill "$(cat "$pid")" && rm "$pid" ;;
  restart) "$0" stop && "$0" start ;;
  reload) echo 'cannot reload' >&2; exit 3 ;;
  status) [ -f "$pid" ] || exit 3; kill -0 "$(cat "$pid")" ;;
esac""",
        )


def sudo(folder, *, wants_password):
    """sudo(8) without a terminal. It changes no user."""
    refusal = 'echo "sudo: a password is required" >&2; exit 1'
    install(folder, "sudo", '[ "$1" = -n ] || exit 99; shift\n' + (refusal if wants_password else 'exec env "$@"'))


def wsl(folder, distro, *, start_seconds=0):
    """wsl.exe with one distribution. Like old versions, it ignores WSL_UTF8 and complains in UTF-16 on stdout."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "complaint").write_bytes("There is no distribution with the supplied name.\r\n".encode("utf-16-le"))
    return install(
        folder,
        "wsl.exe",
        f"""[ "$1 $2" = "-d {distro}" ] || {{ cat "$here/complaint"; exit 255; }}
sleep {start_seconds}; export USER=$4 WSL_DISTRO_NAME=$2; shift 5; exec "$@" """,
    )


def bsd_stat(folder):
    """stat(1) of FreeBSD and macOS, for the fields that we use: it has -f and no -c."""
    return install(
        folder,
        "stat",
        r"""exec perl -e '
$follow = shift if $ARGV[0] eq "-L";
shift eq "-f" or die "stat: illegal option -- c\n";
$format = shift;
for $name (@ARGV) {
  @s = $follow ? stat $name : lstat $name or next;
  %field = (p => sprintf("%o", $s[2]), Xp => sprintf("%x", $s[2]), z => $s[7], u => $s[4], g => $s[5], N => $name,
    i => $s[1], l => $s[3], Su => scalar getpwuid $s[4], Sg => scalar getgrgid $s[5]);
  print $format =~ s/%([SX]?\w)/$field{$1} \/\/ die "stat: bad format\n"/ger, "\n";
}' -- "$@" """,
    )


def busybox(folder):
    """A folder to use as the whole PATH."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    subprocess.run([require("busybox"), "--install", "-s", folder], check=True)
    Path(folder, "crontab").unlink(missing_ok=True)  # it would edit this machine's
    return Path(folder)
