import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from django.utils import timezone

from stardust_mcp.catalog.models import App
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.jobs import queue
from stardust_mcp.releases import suspension, versions
from stardust_mcp.releases.execution import install_steps
from stardust_mcp.releases.models import Install, Job
from stardust_mcp.releases.node import process
from stardust_mcp.remote.shell import join, sh
from tests.releases.archive_files import tar
from tests.releases.calls import AWKWARD, control, publish, reported, roll_out, upload
from tests.support import rows, stand_ins
from tests.support.agent import Agent
from tests.support.processes import alive
from tests.support.programs import eventually
from tests.support.sshd import Sshd


@pytest.fixture
def running(shop, worker, agent):
    upload(shop, "one")
    assert roll_out(agent)["status"] == "succeeded"
    return shop


def providers(agent):
    return [row["address"] for row in agent.invoke("app_resolve_service", service_name="checkout-api")["records"]]


def check_now():
    Install.objects.update(next_check_at=timezone.now())


def test_stop_then_start_works_and_discovery_follows(running, agent):
    address = f"http://127.0.0.1:{running.installs[0].port}"
    (instance,) = agent.invoke("app_list_online")["records"]
    assert (instance["process_id"], instance["version"]) == (running.answers()[0]["pid"], "1")
    assert control(agent, "start")["nodes"][0]["message"] == "It was running already."

    assert control(Agent(running.app, level="operate"), "stop")["status"] == "succeeded"
    assert (running.editions(), providers(agent), agent.invoke("app_list_online")["total"]) == ([None], [], 0)
    assert not Install.objects.filter(Install.DOWN).exists()

    assert control(agent, "start")["status"] == "succeeded"
    assert (running.editions(), providers(agent)) == (["one"], [address])


def test_any_config_value_reaches_the_app_and_a_secret_stays_out_of_its_log(running, agent):
    publish(agent, TEXT=AWKWARD, EMPTY="", leader="1", DB_PASSWORD="plum-tree-42")

    control(agent, "restart")

    environment = running.answers()[0]["environment"]
    assert (environment["TEXT"], environment["EMPTY"], environment["RELEASE_VERSION"]) == (AWKWARD, "", "1")
    assert Path(running.installs[0].directory, "env").stat().st_mode & 0o077 == 0
    (log,) = agent.invoke("app_logs", app_id="checkout", grep="listens", lines=1)["nodes"]
    assert log["output"] == "edition one listens [MASKED]\n"


@pytest.mark.slow
def test_a_restart_with_a_bad_config_stops_at_the_first_node_and_puts_the_old_config_back(open_shop, worker, agent):
    shop = open_shop(2)
    upload(shop, "one")
    roll_out(agent)
    publish(agent, SICK="yes")

    job = control(agent, "restart")

    assert job["status"] == "rolled_back"
    assert [node["status"] for node in job["nodes"]] == ["Failed", "Skipped"]
    assert reported(agent, "state", "config_version") == [("healthy", 0)] * 2


@pytest.mark.slow
def test_the_periodic_check_finds_an_app_that_died(running, agent):
    os.kill(running.answers()[0]["pid"], signal.SIGKILL)

    eventually(lambda: check_now() or Install.objects.filter(Install.DOWN).exists())

    assert (providers(agent), agent.invoke("app_list_online")["total"]) == ([], 0)
    assert "ended with exit code 137" in agent.invoke("app_logs", app_id="checkout")["nodes"][0]["output"]


def test_an_unhealthy_install_is_online_but_provides_nothing_until_it_recovers(running, agent):
    running.configure(health_check="echo too warm; false")
    eventually(lambda: reported(agent, "detail") == [("The health check failed: too warm.",)])
    assert (providers(agent), agent.invoke("app_list_online")["total"]) == ([], 1)

    running.configure(health_check='[ "$PORT" = {port} ]', enable=False)  # a disabled set goes on serving
    eventually(lambda: providers(agent))

    running.installs[0].delete()
    assert providers(agent) == []


def test_a_stale_pid_file_never_kills_a_stranger(running, agent):
    folder = Path(running.installs[0].directory)
    born = (folder / ".leader").read_text().partition(" ")[2]
    control(agent, "stop")
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            (folder / ".leader").write_text(f"{stranger.pid} {born}")
            (folder / "app.pid").write_text(str(stranger.pid))

            assert control(agent, "restart")["status"] == "succeeded"

            assert (stranger.poll(), running.editions()) == (None, ["one"])
        finally:
            stranger.kill()


@pytest.mark.slow
def test_a_stop_lets_the_app_finish_and_then_ends_all_of_its_processes(open_shop, worker, agent, monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 3)
    shop = open_shop(start_command="true && sh run; true", health_check="[ -s stubborn ]")
    script = """trap 'sleep 0.2; touch drained; exit' TERM
sh -c 'trap "" TERM; echo $$ >stubborn; exec sleep 600' &
wait"""
    versions.upload(SYSTEM, shop.deploy, tar(("run", script)))
    roll_out(agent)

    assert "ignored SIGTERM" in control(agent, "stop")["log"]

    release = Path(shop.installs[0].directory, "current")
    assert (release / "drained").exists()
    assert not alive((release / "stubborn").read_text())


@pytest.mark.slow
def test_an_app_that_dies_does_not_pass_on_an_answer_that_is_not_its_own(open_shop, worker, agent, monkeypatch):
    monkeypatch.setattr(install_steps, "SETTLE_SECONDS", 3)
    shop = open_shop(start_command="until [ -e checked ]; do sleep 0.02; done", health_check="touch checked")
    upload(shop, "one")

    assert "right after its start" in roll_out(agent)["message"]


def test_a_log_that_is_a_link_to_another_file_is_not_read(shop, agent):
    folder = Path(shop.installs[0].directory)
    folder.mkdir()
    (folder / "app.log").symlink_to(shop.repository / "edition")

    (log,) = agent.invoke("app_logs", app_id="checkout")["nodes"]

    assert (log["ok"], log["output"]) == (False, "")


def test_a_named_command_runs_in_the_release_with_args_as_one_word_on_a_grant_for_the_app(running):
    App.objects.update(commands={"show": 'printf "%s|" "$(cat edition)" "$PORT"', "open-ended": "true;"})
    owner = Agent(running.app, level="operate")

    sent = owner.invoke("app_send_command", app_id="checkout", command="show", args=AWKWARD, timeout=60)

    assert (sent["status"], sent["reply"]) == ("done", f"one|{running.installs[0].port}|{AWKWARD}|")
    assert owner.invoke("node_get_command", command_id=sent["instances"][0]["command_id"])["status"] == "done"
    for params, said in [
        ({"command": "open-ended", "args": "id"}, "takes no args"),
        ({"command": "show", "client_id": "nobody"}, "checkout@web-1"),
        ({"command": "id"}, "not one of the app's named commands"),
    ]:
        assert said in owner.refusal("app_send_command", app_id="checkout", **params).message


def test_a_suspended_set_starts_again_when_resumed(running):
    suspension.suspend(running.deploy)
    assert running.editions() == [None]

    suspension.resume(running.deploy)
    job = Job.objects.get(actor_kind="system")

    assert (queue.wait_for(job, 120).status, running.editions()) == ("succeeded", ["one"])


def test_the_command_runner_stops_in_the_old_release_and_starts_in_the_new(
    open_shop, worker, agent, tmp_path, monkeypatch
):
    up, calls = tmp_path / "up", tmp_path / "calls"
    shop = open_shop(
        runner="command",
        start_command=f"touch {up}; echo start $(cat edition) | tee -a {calls}",
        stop_command=f"rm {up}; echo stop $(cat edition) >>{calls}",
        status_command=f"[ -e {up} ]",
        health_check="",
    )
    for edition in ("one", "two"):
        upload(shop, edition)
        assert roll_out(agent)["status"] == "succeeded"

    assert calls.read_text().splitlines() == ["start one", "stop one", "start two"]
    assert agent.invoke("app_logs", app_id="checkout")["nodes"][0]["output"] == "start one\nstart two\n"
    shop.configure(stop_command="true")
    monkeypatch.setattr(process, "GRACE_SECONDS", 0)
    assert "still runs" in control(agent, "stop")["message"]


@pytest.mark.slow
def test_a_node_with_nothing_but_busybox_is_enough(open_shop, worker, agent, tmp_path):
    stand_ins.busybox(tmp_path / "bin")
    with Sshd(tmp_path / "sshd", env={"PATH": tmp_path / "bin"}) as sshd:
        shop = open_shop([rows.ssh_node(sshd)])
        for edition in ("one", "two"):
            upload(shop, edition)
            job = roll_out(agent)
            assert job["status"] == "succeeded", job["message"]

        assert shop.editions() == ["two"]
        control(agent, "stop")
        assert shop.editions() == [None]


@pytest.mark.slow
def test_an_app_outlives_a_script_that_is_killed_after_starting_it(running, agent):
    control(agent, "stop")
    install, cancel = Install.objects.get(), threading.Event()
    script = join(process.start(install.launch), sh("echo started; sleep 60"))
    done = new_connector(cancel).run(target_of(install.node), script, timeout=60, on_progress=lambda _: cancel.set())
    assert done.cancelled
    eventually(lambda: running.editions() == ["one"], 15)
