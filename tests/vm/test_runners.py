import pytest

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.releases import versions
from stardust_mcp.releases.execution import install_steps
from stardust_mcp.releases.execution.install_steps import SETTLE_SECONDS
from stardust_mcp.releases.models import Install
from tests.releases.archive_files import tar
from tests.releases.calls import control, publish, reported, roll_out
from tests.support import rows
from tests.support.systemd import RESTARTS_AT_ONCE
from tests.vm.manual import example

GOOD = 'echo "version $RELEASE_VERSION says $GREETING as $(id -u)"; exec sleep 9999'


@pytest.fixture
def ship(vm, open_shop, agent, settings, request, monkeypatch):
    """`ship(script)` rolls out a version whose file `run` is that script. The first call takes the set's fields."""
    settings.STARDUST_CONNECT_TIMEOUT = 60
    monkeypatch.setattr(install_steps, "SETTLE_SECONDS", SETTLE_SECONDS)
    vm.user, shops = "deploy", []

    def ship(script, **fields):
        if not shops:
            shops.append(open_shop([rows.ssh_node(vm, sudo=True)], health_check="", health_timeout=20, **fields))
            Install.objects.update(directory="/srv/app")
            publish(agent, GREETING="hello")
            request.getfixturevalue("worker")
        versions.upload(SYSTEM, shops[0].deploy, tar(("run", script)))
        return roll_out(agent, timeout=600)

    return ship


def observed(agent):
    (instance,) = agent.invoke("app_list_online")["records"]
    (log,) = agent.invoke("app_logs", app_id="checkout", grep=" says ", lines=1)["nodes"]
    return str(instance["process_id"]), log["output"].partition("version ")[2].strip()


def test_a_unit_is_rolled_out_and_back_from_its_start_limit_under_the_manuals_rules(vm, ship, agent):
    settings = ["User=other", "WorkingDirectory=/srv/app/current", "EnvironmentFile=/srv/app/env", "ExecStart=sh run"]
    vm.add_unit("app", *settings, *RESTARTS_AT_ONCE)
    job = ship(GOOD, runner="systemd", unit="app")
    assert job["status"] == "succeeded", job["log"]

    job = ship("exit 1")

    assert job["status"] == "rolled_back", job["log"]
    process, user = vm.run("systemctl show --value -p MainPID app; id -u other").split()
    assert observed(agent) == (process, f"1 says hello as {user}")


def test_a_container_that_is_not_root_gets_its_config_and_is_rolled_back(vm, ship, agent):
    create = example("releases.md", "docker create").replace("IMAGE", "--restart always busybox")
    vm.run(create.replace("COMMAND", "sh run"))
    job = ship(GOOD, runner="docker", container="app")
    assert job["status"] == "succeeded", job["log"]

    job = ship("exit 1")

    assert job["status"] == "rolled_back", job["log"]
    process, user = vm.run("docker inspect --format '{{.State.Pid}}' app; id -u deploy").split()
    assert observed(agent) == (process, f"1 says hello as {user}")
    assert control(agent, "stop")["status"] == "succeeded"
    assert (reported(agent), vm.run("docker ps --quiet")) == ([("1", "stopped")], "")
