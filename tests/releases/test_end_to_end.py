"""The official MCP client, gunicorn, a worker process, sshd, git and the shipped app, all real."""

from functools import partial
from pathlib import Path

import pytest

from stardust_mcp.releases.models import Job, Step
from tests.releases.calls import finish, reported, roll_out, steps, upload
from tests.support import official, rows
from tests.support.processes import alive
from tests.support.programs import eventually
from tests.support.server import Process

pytestmark = pytest.mark.slow

Worker = partial(Process, "worker", STARDUST_LEASE_SECONDS=4)


@pytest.fixture
def invoke(server, agent):
    """Each call connects anew, as an agent does that may leave at any time."""

    def call(action, **params):
        with official.connect(server, agent.secret) as client:
            return client.invoke(action, **params)

    return call


def test_an_agent_ships_reconfigures_is_rolled_back_cancels_and_outlives_the_worker(open_shop, sshd, invoke, tmp_path):
    shop = open_shop([rows.ssh_node(sshd, f"web-{number}") for number in (1, 2, 3)])

    def run(action, **params):
        return invoke("job_get", job_id=invoke(action, **params)["job_id"], timeout=120)

    def versions():
        return [(row["version"], row["state"]) for row in invoke("deploy_list_nodes", deploy_id="checkout")["records"]]

    with Worker() as worker:
        assert run("deploy_compile", deploy_id="checkout")["version"] == "1"
        assert run("deploy_rollout", deploy_id="checkout", batch_size=2)["status"] == "succeeded"
        assert shop.editions() == ["one"] * 3

        invoke("config_set", app_id="checkout", configs={"GREETING": 'a "b"\n$c'}, publish=True)
        assert run("app_restart", app_id="checkout")["status"] == "succeeded"
        assert [answer["environment"]["GREETING"] for answer in shop.answers()] == ['a "b"\n$c'] * 3

        shop.commit("two", sick_on=[shop.installs[2]])
        run("deploy_compile", deploy_id="checkout")
        job = run("deploy_rollout", deploy_id="checkout", batch_size=2)
        assert (job["status"], steps(job)[0]) == ("rolled_back", ("Deploy", "web-1", "Success"))
        assert (shop.editions(), versions()) == (["one"] * 3, [("1", "healthy")] * 3)

        pid = tmp_path / "build.pid"
        shop.configure(build_command=f"sleep 600 & echo $! >{pid}; wait")
        build = invoke("deploy_compile", deploy_id="checkout")
        eventually(lambda: pid.exists() and pid.read_text())
        assert invoke("job_cancel", job_id=build["job_id"], timeout=120)["status"] == "cancelled"
        eventually(lambda: not alive(pid.read_text()))

        shop.configure(health_check="grep -q one edition", health_timeout=120)
        install = invoke("deploy_install", deploy_id="checkout", node_id="web-3", version="2")
        eventually(lambda: shop.editions()[2] == "two")
        assert invoke("deploy_install", deploy_id="checkout", node_id="web-3")["job_id"] == install["job_id"]
        worker.process.kill()

    with Worker():
        assert invoke("job_get", job_id=install["job_id"], timeout=60)["status"] == "interrupted"
        assert (shop.editions(), versions()) == (["one"] * 3, [("1", "healthy")] * 3)
        assert run("app_stop", app_id="checkout")["status"] == "succeeded"

    assert shop.editions() == [None] * 3
    assert not Job.objects.filter(status__in=Job.OPEN).exists()


def test_a_worker_killed_between_stop_and_start_and_again_on_the_way_back_leaves_the_old_release(
    open_shop, agent, tmp_path, request
):
    up, hang, hanging = (tmp_path / name for name in ("up", "hang", "hanging"))
    shop = open_shop(
        runner="command",
        start_command=f"if [ -e {hang} ]; then cp edition {hanging}; sleep 600; fi; cp edition {up}",
        stop_command=f"rm {up}",
        status_command=f"[ -e {up} ]",
        health_check="true",
    )
    upload(shop, "one")

    def kill_while_starting(worker, edition):
        eventually(lambda: hanging.exists() and hanging.read_text() == edition)
        worker.process.kill()
        worker.process.wait()
        Job.objects.update(lease_until=None)  # spares the wait for the lease, which the test above makes

    with Worker() as worker:
        roll_out(agent)
        upload(shop, "two")
        hang.touch()
        job = roll_out(agent, timeout=0)
        kill_while_starting(worker, "two")
    with Worker() as worker:
        kill_while_starting(worker, "one")
    hang.unlink()
    request.getfixturevalue("worker")

    assert finish(agent, job)["status"] == "interrupted"
    assert up.read_text() == Path(shop.installs[0].directory, "current/edition").read_text() == "one"
    assert reported(agent, "version", "previous_version", "state") == [("1", None, "healthy")]
    assert not Step.objects.filter(status__in=["Running", "Pending"]).exists()
