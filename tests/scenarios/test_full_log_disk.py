"""A disk is full because a process holds a deleted log. Name the process, and free the space."""

import shutil
import subprocess
from contextlib import suppress

import pytest

from tests.runbooks.examples import apply_examples
from tests.support.programs import unavailable


@pytest.fixture
def log_disk(tmp_path):
    folder = tmp_path / "log"
    folder.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True, text=True)
    if mounted.returncode:
        unavailable(f"a tmpfs cannot be mounted: {mounted.stderr.strip()}")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def holder(log_disk, tmp_path):
    """The process shop-worker, whose log filled the disk and was then deleted."""
    (log_disk / "access.log").write_text("still needed\n")
    program = shutil.copy(shutil.which("sleep"), tmp_path / "shop-worker")
    with (log_disk / "worker.log").open("ab", buffering=0) as log:
        process = subprocess.Popen([program, "600"], stdout=log)
        with suppress(OSError):
            while True:
                log.write(b"x" * 65536)
    (log_disk / "worker.log").unlink()
    yield process
    process.kill()
    process.wait()


def test_the_process_is_named_and_the_space_freed(on_call, ssh_nodes, log_disk, holder):
    ssh_nodes(1, tags=["web"])
    apply_examples({"/var/log": log_disk})
    assert shutil.disk_usage(log_disk).free == 0
    agent = on_call(level="operate")

    findings = agent.invoke("node_diagnose", node_id="web-1")["findings"]
    (finding,) = (each for each in findings if f"{log_disk}/worker.log" in each["summary"])
    (runbook,) = agent.tool("list_actions", keyword="free disk")["actions"]
    (preview,) = agent.invoke(runbook["name"], dry_run=True)["nodes"]
    result = agent.invoke(runbook["name"], node_ids=["web-1"])

    assert finding["severity"] == "critical"
    assert ("shop-worker" in finding["summary"], str(holder.pid) in finding["summary"]) == (True, True)
    assert "held by shop-worker" in preview["output"]
    assert (result["status"], "The disk is 1% full." in result["nodes"][0]["output"]) == ("succeeded", True)
    assert shutil.disk_usage(log_disk).free > 7 << 20
    assert (holder.poll(), (log_disk / "access.log").read_text()) == (None, "still needed\n")
