"""The keys for releases without downtime, as far as they need no proxy."""

import json
import urllib.request
from pathlib import Path

import pytest

from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import App
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.models import Node
from stardust_mcp.gateway import credentials
from stardust_mcp.inventory.apply import apply
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import Pipeline
from tests.releases.calls import control, publish, reported, roll_out, steps, upload
from tests.support import rows
from tests.support.programs import free_port
from tests.support.traffic import route_to

TWO_PORTS = {"port": "80", "alternate_port": "81", "service": "api"}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (TWO_PORTS | {"runner": "systemd", "unit": "app"}, "alternate_port: A systemd unit cannot run twice"),
        (TWO_PORTS | {"service": ""}, "alternate_port: It needs a service"),
        (TWO_PORTS | {"port": "81"}, "alternate_port: It needs another port"),
        (TWO_PORTS | {"health_check": "http://127.0.0.1:80/"}, "alternate_port: It needs {port}"),
        (TWO_PORTS | {"health_check": "curl -f localhost:80/up"}, "alternate_port: The health_check asks localhost:80"),
        (TWO_PORTS | {"verify": {"urls": ["http://127.0.0.1:81/"]}}, "alternate_port: A URL of verify asks 127.0.0.1"),
        ({"port": "80", "targets": [{"node": "local", "alternate_port": "81"}]}, "alternate_port: It needs a service"),
        ({"drain_command": "true"}, "resume_command: A drain_command needs this"),
    ],
)
def test_keys_that_cannot_work_together_are_refused(db, fields, said):
    rows.app(), rows.local_node()
    deploy = {"name": "checkout", "start_command": "./run", "directory": "/srv/checkout", "targets": ["local"]}

    with pytest.raises(Failed, match=said):
        apply(SYSTEM, {"deploys": [deploy | fields]})


def test_a_dry_run_and_an_approver_are_told_of_downtime_and_the_migration(open_shop, worker, agent, client):
    shop = open_shop()
    upload(shop, "one")
    assert roll_out(agent, dry_run=True)["downtime"] is None  # nothing runs yet
    roll_out(agent)
    route_to(shop)
    assert "no live proxy routes to its service checkout-api" in roll_out(agent, dry_run=True)["downtime"]
    client.get("/api/v1/gateway/traefik", headers={"Authorization": f"Bearer {credentials.issue(SYSTEM)}"})
    shop.configure(release_command="DB_PASSWORD=hunter2hunter2 ./migrate")

    dry_run = roll_out(agent, dry_run=True)
    Node.objects.update(approval=Level.OPERATE)
    agent.refusal("deploy_rollout", deploy_id="checkout")

    assert "Nothing else serves checkout while it restarts on web-1" in dry_run["downtime"]
    assert "once on web-1" in dry_run["release_command"]
    assert [(each["batch"], each["canary"]) for each in dry_run["plan"]] == [(0, True)]
    shown = Approval.objects.get().preview_json
    assert f"Downtime: {dry_run['downtime']}" in shown
    assert "DB_PASSWORD=[MASKED] ./migrate" in shown

    shop.configure(alternate_port=free_port())
    assert roll_out(agent, dry_run=True)["downtime"] is None
    shop.configure(health_check="")
    assert "has no health_check" in roll_out(agent, dry_run=True)["downtime"]


def test_a_release_command_runs_once_with_the_new_config_and_its_failure_changes_nothing(
    open_shop, worker, agent, tmp_path
):
    shop = open_shop(2)
    ran, folder = tmp_path / "ran", Path(shop.installs[0].directory)
    shop.configure(release_command=f'echo "$(cat edition) $COLOUR" >>{ran}; [ "$COLOUR" != red ]')
    Pipeline.objects.create(name="main", deploy=shop.deploy, auto_deploy=True)
    publish(agent, COLOUR="green")
    run = agent.invoke("pipeline_trigger", pipeline_id="main", timeout=120)
    assert [kind for kind, _, status in steps(run) if status == "Success"] == ["Build", "Release", "Deploy", "Deploy"]
    before = shop.answers(), (folder / "env").read_text()
    publish(agent, COLOUR="red")
    upload(shop, "two")

    job = roll_out(agent)

    assert (job["status"], [status for *_, status in steps(job)]) == ("failed", ["Failed", "Skipped", "Skipped"])
    assert "No node was switched" in job["message"]
    assert ran.read_text() == "one green\ntwo red\n"
    assert (shop.answers(), (folder / "env").read_text()) == before
    assert not (folder / ".release-command").exists()


@pytest.mark.slow
def test_another_load_balancer_is_told_and_a_node_left_drained_is_named(open_shop, worker, agent, tmp_path):
    told, down = tmp_path / "told", tmp_path / "down"
    drain, resume = (f"[ ! -e {down}-{verb} ] && echo {verb} $(cat edition) >>{told}" for verb in ("drain", "resume"))
    shop = open_shop(drain_command=drain, resume_command=resume, drain_seconds=0)
    for edition in ("one", "two"):
        upload(shop, edition)
        roll_out(agent)
    assert told.read_text().splitlines() == ["resume one", "drain one", "resume two"]

    Path(f"{down}-drain").touch()
    running = shop.answers()
    assert (control(agent, "restart")["status"], shop.answers()) == ("failed", running)
    assert reported(agent, "state", "detail") == [("healthy", "")]

    job = agent.invoke("deploy_rollback", deploy_id="checkout", timeout=120)
    assert (job["status"], shop.editions()) == ("succeeded", ["one"])
    assert "Could not run the drain command" in job["message"]

    Path(f"{down}-drain").rename(f"{down}-resume")
    assert "checkout on web-1 is left drained" in control(agent, "restart")["message"]
    assert "resume command has not succeeded" in reported(agent, "detail")[0][0]

    Path(f"{down}-resume").unlink()
    assert control(agent, "start")["status"] == "succeeded"
    assert (told.read_text().splitlines()[-1], reported(agent, "detail")) == ("resume one", [("",)])


@pytest.mark.slow
def test_everything_follows_the_port_in_use_until_the_key_is_removed(shop, worker, agent):
    port, alternate = shop.installs[0].port, free_port()
    App.objects.update(commands={"where": "echo $PORT $(cat edition)"})

    def assert_serves(edition, on):
        address = agent.invoke("app_resolve_service", service_name="checkout-api")["records"][0]["address"]
        assert (address, reported(agent, "port", "pending_changes")) == (f"http://127.0.0.1:{on}", [(on, [])])
        with urllib.request.urlopen(address, timeout=30) as reply:
            assert json.load(reply)["edition"] == edition
        assert bool(shop.answers()[0]) == (on == port)

    upload(shop, "one")
    roll_out(agent)
    shop.configure(alternate_port=alternate)
    upload(shop, "two")
    shipped = roll_out(agent)
    assert_serves("two", alternate)
    assert control(agent, "send_command", command="where")["reply"] == f"{alternate} two\n"
    assert "edition two" in agent.invoke("app_logs", app_id="checkout")["nodes"][0]["output"]

    control(agent, "stop"), control(agent, "start")
    assert_serves("two", alternate)

    agent.invoke("change_revert", change_id=shipped["change_id"], timeout=120)
    assert_serves("one", port)

    shop.configure(alternate_port=None)
    assert reported(agent, "pending_changes") == [(["alternate_port"],)]
    assert control(agent, "restart")["status"] == "succeeded"
    assert_serves("one", port)
