import json
import os
import shlex
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.monitor.alarms import conditions
from stardust_mcp.monitor.models import Alarm
from stardust_mcp.releases import versions
from stardust_mcp.releases.models import DeploySet, Install, Job
from stardust_mcp.releases.node import app_log, process
from stardust_mcp.remote.shell import sh
from tests.releases.archive_files import tar
from tests.releases.calls import control, publish, reported, roll_out, upload
from tests.support import rows, stand_ins, traffic
from tests.support.processes import alive
from tests.support.programs import eventually, free_port
from tests.support.sshd import Sshd
from tests.support.traefik import Traefik

# Its worker ignores SIGTERM only after a crash, and holds the app's output.
WITH_A_WORKER = """sh -c '[ -e worker ] || trap "" TERM; echo $$ >>worker; exec sleep 600' &
echo $$ >>started; exec sleep 600"""


class Copy:
    """A supervised app, driven by the node's scripts alone, as when the platform is down."""

    def __init__(self, folder, search_path, command, slot=""):
        self.environment = {"PATH": search_path, "HOME": str(folder.parent)}
        deploy = DeploySet(directory=str(folder), start_command=command, restart="always")
        self.launch = replace(Install(deploy=deploy).configured, slot=slot)
        self.home = Path(self.launch.home)
        self.home.mkdir(parents=True)
        (self.home / "current").symlink_to(".")

    def run(self, script):
        done = subprocess.run(["sh", "-c", script.text], env=self.environment, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def do(self, verb):
        return self.run(getattr(process, verb)(self.launch))

    def pids(self, name, count=1):
        path = self.home / name
        eventually(lambda: path.exists() and len(path.read_text().split()) >= count, 60)
        return [int(word) for word in path.read_text().split()[:count]]

    def processes(self):
        found = subprocess.run(["find", *Path("/proc").glob("[0-9]*/cwd"), "-printf", "%l\n"], capture_output=True)
        return found.stdout.decode().splitlines().count(str(self.home))


@pytest.fixture(params=["gnu", pytest.param("busybox", marks=pytest.mark.slow)])
def programs(request, tmp_path):
    """The folder at the front of the node's PATH, and that PATH."""
    folder = tmp_path / "bin"
    return folder, f"{folder}:{os.environ['PATH']}" if request.param == "gnu" else str(stand_ins.busybox(folder))


@pytest.fixture
def new_copy(programs, tmp_path):
    copies = []

    def new(command, slot=""):
        copies.append(Copy(tmp_path / "the app's", programs[1], command, slot))
        return copies[-1]

    yield new
    for copy in copies:
        copy.do("stop")


def test_each_copy_comes_back_after_a_crash_and_a_reboot_until_it_is_stopped(new_copy, programs):
    table = stand_ins.crontab(programs[0])
    table.write_text("# mine\n\n0 3 * * * backup\n")
    app, other = new_copy(WITH_A_WORKER, "port-1"), new_copy("echo $$ >>started; exec sleep 600", "port-2")
    assert app.do("start") == other.do("start") == ""
    at_boot = sh("eval @line@", line=table.read_text().splitlines()[3].removeprefix("@reboot ") + " &")
    (worker,) = app.pids("worker")

    os.kill(app.pids("started")[0], signal.SIGKILL)
    second = app.pids("started", 2)[1]
    assert not alive(worker)
    assert (app.do("status"), app.do("exit_code")) == (f"running {second}\ncrashes 1\n", "137\n")

    for (group,) in app.pids(".supervisor"), app.pids(".leader"):
        os.killpg(group, signal.SIGKILL)
    eventually(lambda: app.do("status") == "stopped\n")
    app.run(at_boot)
    third = app.pids("started", 3)[2]
    assert app.do("status") == f"running {third}\ncrashes 0\n"

    assert app.do("stop") == ""
    app.run(at_boot)
    assert (app.do("status"), app.processes()) == ("stopped\n", 0)
    assert other.do("status") == f"running {other.pids('started')[0]}\ncrashes 0\n"
    other.do("stop")
    assert table.read_text() == "# mine\n\n0 3 * * * backup\n"


@pytest.mark.slow
def test_a_crash_loop_backs_off_and_is_stopped_while_it_waits(new_copy, programs):
    stand_ins.install(programs[0], "crontab", "echo 'you are not allowed' >&2; exit 1")
    app = new_copy("exit 3")

    assert app.do("start") == "It will not start again after a reboot: you are not allowed\n"
    assert "-" not in stand_ins.calls(programs[0], "crontab")  # what it could not read, it did not replace
    eventually(lambda: "again in 4 s" in (app.home / "app.log").read_text(), 60)
    assert app.do("status").startswith("running")
    app.do("stop")

    assert (app.do("status"), app.processes()) == ("stopped\n", 0)
    waits = [line.split()[-2] for line in (app.home / "app.log").read_text().splitlines() if "again" in line]
    assert waits[:4] == ["0", "1", "2", "4"]


def test_the_log_is_rotated_between_whole_lines_and_none_is_lost(new_copy, monkeypatch):
    monkeypatch.setattr(app_log, "ROTATE_AT", 5_000_000)
    app = new_copy("seq 1700000; exec sleep 600")  # 12 MB
    app.do("start")

    def logs():
        return [path.read_text() for path in sorted(app.home.glob("app.log*"), reverse=True)]

    eventually(lambda: app.run(sh("cat @home@/app.log* 2>&1 | grep -x 1700000; true", home=str(app.home))), 120)
    app.do("stop")

    assert len(logs()) > 1
    assert all(text.endswith("\n") for text in logs() if text)
    assert "".join(logs()).split() == [str(number) for number in range(1, 1700001)]


def test_a_log_that_the_app_holds_itself_is_rotated_by_the_check_and_still_read(open_shop, worker, agent, monkeypatch):
    monkeypatch.setattr(app_log, "ROTATE_AT", 10)
    shop = open_shop(runner="command", stop_command="true", status_command="true", health_check="")
    folder = Path(shop.installs[0].directory)
    folder.mkdir()
    with (folder / "app.log").open("ab", buffering=0) as log:
        log.write(b"the first\nthe second\nthe third\n")
        eventually(lambda: check_now() or not (folder / "app.log").stat().st_size)
        log.write(b"the last\n")

    assert (folder / "app.log").read_text() == "the last\n"
    (read,) = agent.invoke("app_logs", app_id="checkout", lines=3)["nodes"]
    assert (read["lines"], read["output"]) == (3, "the second\nthe third\nthe last\n")


def test_only_the_process_runner_restarts():
    with pytest.raises(ValidationError) as refusal:
        DeploySet(runner="systemd", unit="app", restart="always").clean()
    assert "With the systemd runner" in refusal.value.message_dict["restart"][0]


def check_now():
    Install.objects.update(next_check_at=timezone.now())


def alarm_with(text):
    def found():
        check_now()
        conditions.watch()
        return Alarm.open().filter(content__contains=text).first()

    eventually(found, 90)
    return found()


@pytest.mark.slow
def test_the_alarm_has_the_exit_code_and_last_lines_and_a_loop_raises_one_while_the_app_serves(shop, worker, agent):
    def crash():
        os.kill(pid := shop.answers()[0]["pid"], signal.SIGKILL)
        return pid

    upload(shop, "one")
    publish(agent, DB_PASSWORD="plum-tree-42")
    roll_out(agent)
    crash()
    assert "exit code 137. Its last lines:\nedition one listens [MASKED]" in alarm_with("not running").content

    shop.configure(restart="always")
    assert control(agent, "start")["status"] == "succeeded"
    for _ in range(Install.CRASH_LOOP):
        pid = crash()
        eventually(lambda pid=pid: (shop.answers()[0] or {}).get("pid", pid) != pid, 60)

    alarm = alarm_with("It is healthy. It has crashed 3 times in a row. It ended with exit code 137.")
    assert (alarm.name, "plum-tree" in alarm.content) == ("checkout on web-1 keeps crashing", False)
    assert agent.invoke("app_resolve_service", service_name="checkout-api")["records"]

    assert control(agent, "stop")["status"] == "succeeded"
    conditions.watch()
    assert (shop.editions(), reported(agent, "state"), Alarm.open().count()) == ([None], [("stopped",)], 0)


@pytest.mark.slow
def test_a_version_that_crashes_fails_its_rollout_even_after_the_canary_passed(open_shop, worker, agent):
    shop = open_shop(2, start_command="sh run", health_check="[ -e ready ]", restart="always", drain_seconds=0)
    canary = shlex.quote(shop.installs[0].directory)
    steady = "touch ready; exec sleep 600"
    # The second node is healthy only once the canary has crashed, and runs again.
    late = f"""case $PWD in
  {canary}/*) [ ! -e crashed ] || {{ touch back; exec sleep 600; }}
    touch ready; until [ -e now ]; do sleep 0.1; done; touch crashed; exit 1 ;;
  *) touch {canary}/current/now; until [ -e {canary}/current/back ]; do sleep 0.1; done; {steady} ;;
esac"""
    for script, status, said in [
        (steady, "succeeded", ""),
        ("exit 1", "rolled_back", "It keeps ending on web-1"),
        (late, "rolled_back", "crashed on the canary web-1"),
    ]:
        versions.upload(SYSTEM, shop.deploy, tar(("run", script)))
        job = roll_out(agent)
        assert (job["status"], said in job["message"]) == (status, True), job["message"]
        assert reported(agent) == [("1", "healthy")] * 2


@pytest.mark.slow
def test_a_node_without_crontab_restarts_after_a_crash_and_the_job_says_what_is_missing(
    open_shop, worker, agent, tmp_path
):
    with Sshd(tmp_path / "sshd", env={"PATH": stand_ins.busybox(tmp_path / "bin")}) as sshd:
        shop = open_shop([rows.ssh_node(sshd)], restart="always")
        upload(shop, "one")
        assert "after a reboot: the node has no crontab" in roll_out(agent)["message"]
    pid = shop.answers()[0]["pid"]

    os.kill(pid, signal.SIGKILL)

    eventually(lambda: (shop.answers()[0] or {}).get("pid", pid) != pid, 60)


@pytest.mark.slow
def test_customers_are_served_again_after_a_crash_with_no_job_and_no_wait(open_shop, server, worker, agent, tmp_path):
    shop = open_shop(restart="always")
    traffic.upload(shop, "one")
    traffic.route_to(shop)
    assert roll_out(agent)["status"] == "succeeded"
    pid = shop.answers()[0]["pid"]

    with Traefik(tmp_path / "traefik", server) as traefik, traffic.Customers(traefik) as customers:
        os.kill(pid, signal.SIGKILL)
        crashed = time.monotonic()
        eventually(lambda: (answer := customers.answers[-1][1]).status == 200 and json.loads(answer.text)["pid"] != pid)
        print(f"Served again after {time.monotonic() - crashed:.2f} s.")

    assert "[it is started again in 0 s]" in agent.invoke("app_logs", app_id="checkout")["nodes"][0]["output"]
    assert Job.objects.count() == 1


@pytest.mark.slow
def test_with_two_ports_one_supervisor_is_left_and_the_files_of_each_copy_are_kept(open_shop, worker, agent):
    shop = open_shop(restart="always", drain_seconds=0)
    folder = Path(shop.installs[0].directory)
    for edition in "one", "two", "three":
        upload(shop, edition)
        assert roll_out(agent)["status"] == "succeeded"
        (folder / "current/uploads").mkdir(exist_ok=True)
        (folder / "current/uploads" / edition).touch()
        shop.configure(alternate_port=shop.deploy.alternate_port or free_port(), shared_paths=["uploads/"])
        (supervisor,) = folder.glob("**/.supervisor")
        at_boot = subprocess.run(["crontab", "-l"], capture_output=True, text=True).stdout
        (line,) = (line for line in at_boot.splitlines() if str(shop.folder.parent) in line)
        assert shlex.split(line)[-1] == str(supervisor.with_name(".supervise"))

    control(agent, "stop")
    assert not (folder / "shared/uploads").is_symlink()
    assert {path.name for path in (folder / "shared/uploads").iterdir()} == {"one", "two", "three"}
