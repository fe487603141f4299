"""What a 500 MB archive costs in memory: built, stored, checked and installed over ssh, and uploaded from a file."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.client import Client
from benchmarks.figures import Figure, progress
from tests.support.machine import Machine
from tests.support.server import ROOT, environment
from tests.support.sshd import Sshd

SIZE = 500_000_000


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name, Sshd(Path(name, "sshd")) as sshd:
        folder = Path(name)
        machine = Machine(folder / "home", STARDUST_SSH_CONFIG=os.devnull)
        _enrol(machine, sshd, folder)
        with machine.serve("--no-worker") as server, machine.work() as worker:
            client = Client(server.port, machine.issue())
            _ship(client, size=1000, folder=folder)  # loads all the code that the large one will need
            before, began = _peak(worker.process.pid), time.monotonic()
            progress("building and installing 500 MB")
            _ship(client, size=SIZE, folder=folder)
            after, seconds = _peak(worker.process.pid), time.monotonic() - began
        assert (folder / "app/current/payload").stat().st_size == SIZE
        basis = f"{before:.0f} MB before, {after:.0f} MB after; it took {seconds:.0f} s"
        yield Figure("Worker's extra peak memory, 500 MB built and installed", after - before, "MB", basis, at_most=100)

        small, large = sorted((machine.home / "archives").rglob("*.tar.gz"), key=lambda path: path.stat().st_size)
        before, after = _peak_of_upload(machine, small), _peak_of_upload(machine, large)
        basis = f"{before:.0f} MB for 1 kB, {after:.0f} MB for 500 MB"
        yield Figure("Extra peak memory of `deploy upload`, 500 MB", max(after - before, 0), "MB", basis, at_most=100)


def _enrol(machine: Machine, sshd: Sshd, folder: Path) -> None:
    git = ["git", "-C", folder / "repository", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    (folder / "repository").mkdir()
    subprocess.run([*git, "init", "--quiet", "--initial-branch=main"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message=Start"], check=True)
    reach = {"host": "127.0.0.1", "port": sshd.port, "user": sshd.user, "host_key": sshd.host_key}
    deploy = {
        "name": "large",
        "repository": str(folder / "repository"),
        "build_node": "node",
        "build_command": f"head -c $(cat {folder}/size) /dev/urandom >payload",  # random, so that it does not compress
        "runner": "command",
        "start_command": f"touch {folder}/running",
        "stop_command": f"rm {folder}/running",
        "status_command": f"test -e {folder}/running",
        "directory": str(folder / "app"),
        "targets": ["node"],
    }
    machine.apply(
        nodes=[{"name": "node", "identity_file": sshd.identity_file, **reach}],
        apps=[{"name": "large"}],
        deploys=[deploy],
        pipelines=[{"name": "large", "deploy": "large", "auto_deploy": True}],
    )


def _ship(client: Client, size: int, folder: Path) -> None:
    (folder / "size").write_text(str(size))
    run = client.invoke("pipeline_trigger", pipeline_id="large")
    while run["status"] in ("Pending", "Building", "Deploying"):
        run = client.invoke("pipeline_get_run", run_id=run["run_id"], timeout=10)
    assert run["status"] == "Success", run


def _peak(pid: int) -> float:
    """The kernel's own high-water mark, which no spike between two samples can escape."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def _peak_of_upload(machine: Machine, archive: Path) -> float:
    argv = [sys.executable, ROOT / "manage.py", "deploy", "upload", "large", archive]
    process = subprocess.Popen(argv, env=environment(**machine.variables), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss * 1024 / 1e6
