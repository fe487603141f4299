import os
import signal
import sys
from pathlib import Path

import pytest
from django.utils import timezone

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.releases import versions
from stardust_mcp.releases.execution import install_steps
from stardust_mcp.releases.execution.install_steps import SETTLE_SECONDS
from stardust_mcp.releases.models import Install
from tests.releases.archive_files import tar
from tests.releases.calls import AWKWARD, control, publish, reported, roll_out, steps, upload
from tests.support.docker_engine import DockerEngine
from tests.support.programs import eventually, require
from tests.support.systemd import RESTARTS_AT_ONCE


@pytest.fixture
def systemd(systemd, tmp_path, monkeypatch):
    """Local nodes reach it."""
    systemd.install(tmp_path / "bin")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    return systemd


@pytest.mark.slow
def test_the_systemd_runner_controls_a_unit_that_is_there_already(systemd, open_shop, agent, request):
    systemd.add_running("web")
    shop = open_shop(runner="systemd", unit="web", repository="", health_check="")
    Install.objects.update(directory="")
    request.getfixturevalue("worker")
    eventually(lambda: agent.invoke("app_resolve_service", service_name="checkout-api")["records"])

    assert control(agent, "stop")["status"] == "succeeded"
    assert systemd.show("web", "ActiveState") == "inactive"
    assert control(agent, "restart")["status"] == "succeeded"
    assert reported(agent) == [(None, "healthy")]
    control(agent, "stop")
    shop.configure(unit="misspelt")
    job = control(agent, "start")
    assert (job["status"], steps(job)[-1][2]) == ("failed", "Skipped")
    assert "misspelt.service not" in job["message"]


@pytest.fixture
def unit_shop(systemd, open_shop, tmp_path):
    """`unit_shop(*settings)` runs edition one in a unit that is set up as the manual says."""

    def open_with(*settings, **fields):
        shop = open_shop(runner="systemd", unit="web", **fields)
        folder = shop.installs[0].directory
        start = f"ExecStart={sys.executable} -S server.py"
        systemd.add("web", f"WorkingDirectory={folder}/current", f"EnvironmentFile={folder}/env", start, *settings)
        upload(shop, "one")
        return shop

    return open_with


@pytest.mark.slow
def test_a_unit_gets_its_config_and_its_process_is_reported(unit_shop, systemd, worker, agent):
    shop = unit_shop()
    publish(agent, TEXT=AWKWARD)

    assert roll_out(agent)["status"] == "succeeded"

    (answer,), (instance,) = shop.answers(), agent.invoke("app_list_online")["records"]
    assert answer["environment"]["TEXT"] == AWKWARD
    assert instance["process_id"] == answer["pid"] == int(systemd.show("web", "MainPID"))

    os.kill(answer["pid"], signal.SIGKILL)
    ended = Install.objects.filter(detail__contains="It ended with exit code 137.")
    eventually(lambda: Install.objects.update(next_check_at=timezone.now()) and ended.exists())


@pytest.mark.slow
def test_a_version_that_trips_the_start_limit_is_rolled_back(unit_shop, worker, agent):
    shop = unit_shop(*RESTARTS_AT_ONCE)
    assert roll_out(agent)["status"] == "succeeded"
    versions.upload(SYSTEM, shop.deploy, tar(("server.py", "raise SystemExit(1)")))
    shop.configure(health_timeout=5)

    assert (roll_out(agent)["status"], shop.editions()) == ("rolled_back", ["one"])


@pytest.mark.slow
def test_a_restart_into_a_misspelt_unit_brings_the_old_one_back(unit_shop, worker, agent):
    shop = unit_shop()
    roll_out(agent)
    shop.configure(unit="misspelt")

    assert (control(agent, "restart")["status"], shop.editions()) == ("rolled_back", ["one"])


@pytest.mark.slow
def test_a_unit_that_crashes_each_second_is_not_healthy(unit_shop, worker, agent, monkeypatch):
    monkeypatch.setattr(install_steps, "SETTLE_SECONDS", SETTLE_SECONDS)
    shop = unit_shop("Restart=always", "StartLimitInterval=0", health_check="true", health_timeout=3)
    versions.upload(SYSTEM, shop.deploy, tar(("server.py", "import signal; signal.alarm(1); signal.pause()")))

    assert "was not healthy" in roll_out(agent)["message"]
    assert reported(agent, "state") != [("healthy",)]


def test_the_docker_runner_restarts_its_container_on_a_new_release(open_shop, agent, monkeypatch, request):
    require("docker")
    with DockerEngine() as engine:
        monkeypatch.setenv("DOCKER_HOST", engine.host)
        engine.logs["web"] = [(1, "from the container\n")]
        shop = open_shop(runner="docker", container="web", health_check="")
        upload(shop, "one")
        request.getfixturevalue("worker")

        assert roll_out(agent)["status"] == "succeeded"

        posted = [path for method, path, _ in engine.requests if method == "POST"]
        assert posted == ["/containers/web/stop", "/containers/web/start"]
        assert Path(shop.installs[0].directory, "current/edition").read_text() == "one"
        assert agent.invoke("app_logs", app_id="checkout")["nodes"][0]["output"] == "from the container\n"
        assert agent.invoke("app_list_online")["records"][0]["process_id"] == 4242
        engine.denied = True
        assert control(agent, "stop")["status"] == "failed"
        assert reported(agent) == [("1", "unknown")]


@pytest.mark.slow
def test_a_set_follows_its_app_out_of_a_container_that_is_gone(open_shop, agent, monkeypatch, request):
    require("docker")
    with DockerEngine() as engine:
        monkeypatch.setenv("DOCKER_HOST", engine.host)
        shop = open_shop(runner="docker", container="web", health_check="")
        upload(shop, "one")
        request.getfixturevalue("worker")
        assert roll_out(agent)["status"] == "succeeded"

        shop.configure(container="misspelt")
        engine.requests.clear()
        assert control(agent, "restart")["status"] == "failed"
        assert "POST" not in [method for method, _, _ in engine.requests]

        engine.states = {"web-2": "exited"}
        shop.configure(container="web-2")
        assert (control(agent, "restart")["status"], engine.states) == ("succeeded", {"web-2": "running"})
