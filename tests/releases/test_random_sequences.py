"""Whatever is done to a deploy set, and in whatever order, the platform reports what really runs on its nodes."""

import math
import os
import random
import shlex
import signal
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from django.db.models import Q
from django.utils import timezone

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.releases import versions
from stardust_mcp.releases.models import Install, Job, Step
from tests.releases.archive_files import tar
from tests.releases.calls import control, finish, roll_out
from tests.support.programs import eventually, free_port

STEPS = int(os.environ.get("STARDUST_TEST_EXAMPLES", 15))
SERVER = """\
import os, socket, sys

pid_files, flag = sys.argv[1:]
if flag == "broken" or any(f"/{node}/" in os.getcwd() for node in open("crashes-on").read().split()):
    sys.exit("crashed")
listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
with open(f"{pid_files}/{os.environ['PORT']}", "w") as file:
    file.write(str(os.getpid()))
while True:
    with listener.accept()[0] as client:
        try:
            client.recv(65536)
            client.sendall(f"HTTP/1.0 200 OK\\r\\n\\r\\n{os.getpid()}".encode())
        except OSError:
            pass
"""


class Running(NamedTuple):
    version: str
    directory: str
    port: int
    flag: str
    pid: int


class Operator:
    def __init__(self, shop, agent, seed):
        self.shop, self.agent, self.random = shop, agent, random.Random(seed)
        self.nodes = [install.node.name for install in shop.installs]
        self.runner, self.flag = "process", "a"
        self._configure()
        for node in self.nodes:
            self._edit_target(node, directory=str(shop.folder / node / "a"))

    def processes(self):
        """The app's processes by node, from /proc alone."""
        found = {node: [] for node in self.nodes}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                argv = (process / "cmdline").read_text(errors="replace").split("\0")
                if argv[2:4] == ["server.py", str(self.shop.folder)]:
                    release = (process / "cwd").readlink()
                    port = next(
                        each for each in (process / "environ").read_bytes().split(b"\0") if each[:5] == b"PORT="
                    )
                    version, directory = release.name.partition("-")[0], release.parents[1]
                    running = Running(version, str(directory), int(port[5:]), argv[4], int(process.name))
                    found[directory.parent.name].append(running)
        return found

    def check_reports(self):
        processes = self.processes()
        pids = {each["client"]: each["process_id"] for each in self.agent.invoke("app_list_online")["records"]}
        addresses = set()
        for target in self.agent.invoke("deploy_list_nodes", deploy_id="checkout")["records"]:
            running = processes[target["node_name"]]
            if not target["enable"]:
                assert target["state"] == "unknown"
            elif target["state"] in ("stopped", "empty"):
                assert running == []
            else:
                assert (target["state"], len(running)) == ("healthy", 1)
                assert (target["version"], target["port"]) == (running[0].version, running[0].port)
                assert pids.pop(f"checkout@{target['node_name']}") in (running[0].pid, None)  # None: by a command
                addresses.add(address := f"http://127.0.0.1:{target['port']}")
                with urllib.request.urlopen(address, timeout=30) as reply:
                    assert int(reply.read()) == running[0].pid
        providers = self.agent.invoke("app_resolve_service", service_name="checkout-api")["records"]
        assert (pids, {each["address"] for each in providers}) == ({}, addresses)

    def check_job(self, job, before):
        """Its status is true of the processes."""
        after, succeeded = self.processes(), job["status"] == "succeeded"
        assert job["status"] != "rollback_failed", job["message"]
        steps = {step["node_name"]: step for step in job["steps"] if step["step_type"] != "Rollback"}
        for node in self.nodes:
            step = steps.get(node)
            if step is None or step["status"] == "Skipped":
                assert after[node] == before[node]
                assert step or f"Skipped checkout on {node}" in job["message"]
            elif job["kind"] == "stop":
                assert (step["status"], after[node]) == ("Success", [])
            elif job["kind"] == "start":
                assert len(after[node]) == (step["status"] == "Success")
            elif succeeded:
                target = self._target(node).get()
                version = step["version"] or after[node][0].version
                assert [each[:4] for each in after[node]] == [(version, target.directory, target.port, self.flag)]
            else:
                assert [each[:4] for each in after[node]] == [each[:4] for each in before[node]]

    def roll_out(self):
        return roll_out(self.agent, version=self._upload(), batch_size=2)

    def roll_out_a_bad_version(self):
        return roll_out(self.agent, version=self._upload(crashes_on=self.random.choice(self.nodes)))

    def roll_back(self):
        if Install.objects.filter(enable=True, previous_version__isnull=False).exists():
            return self.agent.invoke("deploy_rollback", deploy_id="checkout", timeout=120)
        return None

    def stop(self):
        return control(self.agent, "stop")

    def start(self):
        return control(self.agent, "start")

    def restart(self):
        return control(self.agent, "restart")

    def cancel_a_rollout(self):
        job = self._begin_a_rollout()
        self.agent.invoke("job_cancel", job_id=job["job_id"], timeout=0)
        return finish(self.agent, job)

    def roll_back_during_a_rollout(self):
        had = dict(Install.objects.filter(enable=True).exclude(version=None).values_list("node__name", "version__name"))
        if len(had) < len(self.nodes) or self.flag == "broken":
            return None
        self._begin_a_rollout()
        job = self.agent.invoke("deploy_rollback", deploy_id="checkout", timeout=120)
        assert {node: running[0].version for node, running in self.processes().items()} == had
        return job

    def edit_during_a_rollout(self):
        """Which settings each node gets depends on the moment, so only the reports are checked."""
        job = self._begin_a_rollout()
        self.random.choice([self.edit_directory, self.edit_port, self.edit_runner])()
        assert finish(self.agent, job)["status"] != "rollback_failed"

    def kill_an_app(self):
        node = self.random.choice(self.nodes)
        noticed = self._target(node).filter(Q(state="stopped") | Q(enable=False))
        for running in self.processes()[node]:
            os.kill(running.pid, signal.SIGKILL)
            eventually(lambda: noticed.exists() or not Install.objects.update(next_check_at=timezone.now()))

    def _begin_a_rollout(self):
        job = roll_out(self.agent, version=self._upload(), timeout=0)
        line = self.random.choice(["> prepare", "> stop it", "> switch over", "> start it", "> wait until"])
        reached = Step.objects.filter(job=job["job_id"], node__name=self.random.choice(self.nodes), log__contains=line)
        eventually(lambda: reached.exists() or not Job.objects.filter(status__in=Job.OPEN).exists())
        return job

    def edit_directory(self):
        node = self.random.choice(self.nodes)
        others = {str(self.shop.folder / node / name) for name in "ab"} - {self._target(node).get().directory}
        self._edit_target(node, directory=others.pop())

    def edit_port(self):
        self._edit_target(self.random.choice(self.nodes), port=free_port())

    def edit_start_command(self):
        self.flag = self.random.choice([flag for flag in ("a", "b", "broken") if flag != self.flag])
        self._configure()

    def edit_runner(self):
        self.runner = "command" if self.runner == "process" else "process"
        self._configure()

    def switch_a_target(self):
        self._edit_target(self.nodes[-1], enable=not self._target(self.nodes[-1]).get().enable)

    def _upload(self, crashes_on=""):
        return versions.upload(SYSTEM, self.shop.deploy, tar(("server.py", SERVER), ("crashes-on", crashes_on))).name

    def _configure(self):
        folder = shlex.quote(str(self.shop.folder))
        start, pid = f"{shlex.quote(sys.executable)} -S server.py {folder} {self.flag}", f"{folder}/$PORT"
        commands = {"start_command": f"exec {start}", "stop_command": "", "status_command": ""}
        if self.runner == "command":
            commands = {
                "start_command": f"rm -f {pid}; {start} & until [ -s {pid} ]; do kill -0 $! || exit; sleep 0.02; done",
                "stop_command": f"kill $(cat {pid})",
                "status_command": f"grep -qs server.py /proc/$(cat {pid} || echo none)/cmdline",
            }
        self.shop.configure(runner=self.runner, **commands)

    def _target(self, node):
        return Install.objects.filter(node__name=node)

    def _edit_target(self, node, **changes):
        target = self._target(node).get()
        vars(target).update(changes)
        target.save(update_fields=changes)


JOBS = [Operator.roll_out, Operator.roll_out_a_bad_version, Operator.roll_back, Operator.cancel_a_rollout]
JOBS += [Operator.stop, Operator.start, Operator.restart, Operator.roll_back_during_a_rollout]
UPSETS = [Operator.edit_during_a_rollout, Operator.kill_an_app]
EDITS = [Operator.edit_directory, Operator.edit_port, Operator.edit_start_command, Operator.edit_runner]
EDITS += [Operator.switch_a_target]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize("seed", [1, 2])
def test_after_each_step_the_platform_reports_what_runs(open_shop, worker, agent, seed):
    operator = Operator(open_shop(2), agent, seed)
    kinds = JOBS + EDITS + UPSETS
    deck = kinds * math.ceil(STEPS / len(kinds))  # shuffled, so that a short run has each of them
    try:
        assert operator.roll_out()["status"] == "succeeded"
        for step in operator.random.sample(deck, STEPS):
            before = operator.processes()
            job = step(operator)
            print(step.__name__, job and (job["status"], job["message"]))  # shown if it fails
            if job:
                operator.check_job(job, before)
            else:
                eventually(lambda: not Install.objects.filter(next_check_at__lte=timezone.now()).exists())
            assert step not in EDITS or operator.processes() == before
            operator.check_reports()
    finally:
        for running in operator.processes().values():
            for each in running:
                os.kill(each.pid, signal.SIGKILL)
