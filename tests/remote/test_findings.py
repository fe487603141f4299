import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from stardust_mcp.remote.diagnosis import diagnose
from stardust_mcp.remote.findings import MAX_PER_CHECK, judge
from stardust_mcp.remote.findings.evidence import Evidence
from tests.support import stand_ins
from tests.support.programs import eventually
from tests.support.systemd import RESTARTS_AT_ONCE

NEAR_ITS_LIMIT = """import os, resource, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50))
while os.dup(0) < 48: pass
print(flush=True); sys.stdin.read()"""
CALM = {
    "open_files": ["system 1000 100000"],
    "stalls": [f"{name}:some avg10=0.00 avg60=1.50 avg300=0.00 total=1" for name in ("cpu", "memory", "io")],
    "oom_count": ["0"],
    "units": [],
    "containers": ["running web"],
    "clock_before": ["1000"],
    "clock_after": ["1009"],
}
REPORT = {
    "uptime_sec": 200_000,
    "cpu_count": 2,
    "cpu": {"load1": 0.5},
    "memory": {"usage_percent": 40, "available_bytes": 1 << 30},
    "top_cpu": [{"pid": 7, "command": "ffmpeg"}],
    "top_mem": [{"pid": 8, "command": "java"}],
    "failed_units": [],
}


def disk(mount="/", space=50, inodes=5):
    sizes = {"totalBytes": 100 << 30, "availableBytes": (100 - space) << 30}
    return {"mount": mount, "usagePercent": space, "inodesPercent": inodes, **sizes}


def verdict(disks=None, report=None, **sections):
    present = {name: lines for name, lines in (CALM | sections).items() if lines is not None}
    return judge(Evidence(REPORT | (report or {}), disks or [disk()], [], present, began=1000.9, ended=1009.1))


def about(report, text):
    return [finding for finding in report["findings"] if text in finding["summary"]]


@contextmanager
def running(*argv, stdout=subprocess.PIPE):
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=stdout) as process:  # ends with its stdin
        yield process


def test_a_deleted_log_and_a_process_near_its_limit_are_named(connector, userland, tmp_path):
    log, decoy = tmp_path / "app é\n== units ==.log", tmp_path / "kept (deleted)"
    for path in (log, decoy):
        path.write_bytes(os.urandom(24 << 20))
    with (
        log.open("ab") as held,
        decoy.open("ab") as kept,
        running("cat", stdout=held) as holder,
        running("cat", stdout=kept),
        running(sys.executable, "-c", NEAR_ITS_LIMIT) as leaker,
    ):
        held.close()
        log.unlink()
        leaker.stdout.readline()
        report = diagnose(connector, userland, timeout=60)
    (deleted,) = about(report, f"deleted file {tmp_path}")
    assert "app é== units ==.log still takes 24.0 MiB" in deleted["summary"]
    assert f"held open by cat (pid {holder.pid}" in deleted["summary"]
    (limit,) = about(report, f"(pid {leaker.pid}, ")
    assert (limit["severity"], "49 open files, and its limit is 50" in limit["summary"]) == ("critical", True)
    assert not about(report, "clock")


def test_a_restart_loop_an_oom_kill_and_a_wrong_clock_are_found(connector, box, programs, systemd):
    systemd.install(programs)
    systemd.add_running("web")
    systemd.add("crashing", "ExecStart=false", *RESTARTS_AT_ONCE)
    systemd.systemctl("start", "crashing", check=False)
    eventually(lambda: systemd.show("crashing", "ActiveState") == "failed")
    now = Path("/proc/uptime").read_text().split()[0]
    stand_ins.install(programs, "journalctl", "true")
    stand_ins.install(programs, "dmesg", f"echo '[{now}] Out of memory: Killed process 4242 (java) total-vm:9kB'")
    stand_ins.install(programs, "date", f"echo {time.time() + 3 * 3600:.0f}")
    report = diagnose(connector, box, timeout=60)
    assert about(report, "crashing.service is in a restart loop")[0]["summary"].endswith("and has given up.")
    assert not about(report, "web.service")
    assert about(report, "OOM killer ended java (pid 4242)")[0]["severity"] == "critical"
    assert about(report, "about 3 h ahead of")


def test_what_the_login_user_may_not_read_is_named(connector, box, programs):
    refusal = "ls: cannot open directory '%s/fd': Permission denied\\n"
    stand_ins.install(programs, "ls", f'printf "{refusal}" 1 2 >&2; exit 2')
    stand_ins.install(programs, "systemctl", "exit 1")
    gaps = "\n".join(diagnose(connector, box, timeout=60)["not_checked"])
    assert "Deleted files and open-file limits of 2 processes: the login user may not read" in gaps
    assert "systemd is not running" in gaps


def test_a_healthy_node_has_no_findings_however_long_the_checks_take():
    assert verdict() == {"findings": [], "not_checked": []}


@pytest.mark.parametrize(
    ("evidence", "severity", "words"),
    [
        ({"disks": [disk("/var", 91)]}, "warning", "/var is 91% full, with 9.0 GiB of 100.0 GiB free"),
        ({"disks": [disk("/var", inodes=100)]}, "critical", "100% of its inodes"),
        ({"open_files": ["deleted 9 1:2 4194304 4096 2048 0 0 /a (deleted)"]}, "critical", "disk that is 100% full"),
        ({"open_files": ["system 85 100"]}, "warning", "fs.file-max is 100"),
        ({"stalls": ["cpu:some avg10=1.00 avg60=95.00"]}, "critical", "ffmpeg (pid 7)"),
        ({"stalls": ["memory:some avg10=1.00 avg60=12.00"]}, "warning", "java (pid 8)"),
        ({"stalls": ["io:some avg10=1.00 avg60=30.00"]}, "warning", "I/O pressure"),
        ({"stalls": [], "report": {"cpu": {"load1": 9.0}}}, "warning", "load is 9 on 2 CPUs"),
        ({"report": {"memory": {"usage_percent": 98, "available_bytes": 512}}}, "critical", "512 B available"),
        (
            {"oom_log": ["[189200.1] h kernel: Memory cgroup out of memory: Killed process 5 (a b) total", "read"]},
            "warning",
            "a b (pid 5) 3 h ago, because its cgroup's",
        ),
        ({"oom_count": ["1"], "oom_log": ["[ 12.5] Killed process 5 (old) total", "read"]}, "info", "since boot: 1"),
        ({"containers": ["restarting api"]}, "critical", "container api"),
        ({"clock_before": ["990"], "clock_after": ["999"]}, "warning", "10 s behind"),
    ],
)
def test_each_trouble_is_one_finding(evidence, severity, words):
    (finding,) = verdict(**evidence)["findings"]
    assert (finding["severity"], words in finding["summary"]) == (severity, True), finding


def test_restarts_of_long_ago_are_no_loop():
    assert not verdict(units=["Id=a.service NRestarts=9 SubState=running ExecMainStartTimestampMonotonic=5"])[
        "findings"
    ]


def test_findings_come_worst_first_and_are_capped():
    found = verdict([disk(f"/{n}", 91) for n in range(9)], containers=["restarting api"])["findings"]
    assert [each["severity"] for each in found] == ["critical", *["warning"] * MAX_PER_CHECK]
    assert found[-1]["summary"].endswith("Left out: 4 more like this.")


def test_a_node_that_tells_nothing_is_not_called_healthy():
    gaps = "\n".join(verdict(**dict.fromkeys(CALM))["not_checked"])
    for subject in ("Deleted files", "OOM", "Pressure on CPU, memory, I/O", "of units", "of containers", "Clock"):
        assert subject in gaps
