"""`serve --demo`, and on it every registered action, through the official client."""

import json
import os
import re
import urllib.request
from contextlib import suppress
from functools import partial

import pytest

from stardust_mcp.dispatch import registry
from tests.console import promised_keys
from tests.support import official, rows, stand_ins
from tests.support.docker_engine import DockerEngine
from tests.support.programs import eventually, free_port, require
from tests.support.prometheus import Prometheus
from tests.support.server import manage

NODE, APP, DEPLOY = {"node_id": "this-machine"}, {"app_id": "checkout"}, {"deploy_id": "checkout"}
WAIT = {"timeout": 120}


class Tour:
    """Calls actions, notes which, and holds each result to the promised keys."""

    def __init__(self, client, server):
        self.client, self.server, self.called = client, server, set()

    def __call__(self, action, /, **params):
        data = self.client.invoke(action, **params)
        assert "error" not in data, data
        assert set(promised_keys.RESULTS.get(action, "").split()) <= data.keys()
        for record in data.get("records", ()):
            assert set(promised_keys.RECORDS.get(action, "").split()) <= record.keys()
        self.called.add(action)
        return data

    def first(self, action, /, **params):
        return eventually(lambda: self(action, **params)["records"])[0]


def page_of(server):
    """What the demo's app answers, or None."""
    with suppress(OSError), urllib.request.urlopen(re.search(r"App: +(\S+),", server.output)[1], timeout=30) as reply:
        return json.load(reply)


def look_around(call):
    assert call("job_get", job_id=1, **WAIT)["status"] == "succeeded"
    assert call.first("node_list_online")["name"] == call.first("node_search", keyword="DEMO")["name"] == "this-machine"
    assert call.first("app_list_online", keyword="this-machine")["version"] == page_of(call.server)["version"] == "1"
    address = call.first("app_resolve_service", service_name="checkout-api")["address"]
    assert address == call.first("app_search_service")["address"]
    assert call.first("gateway_list_clusters")["active_addresses"] == [address]
    assert call.first("gateway_list_routes")["path"] == "/checkout"
    assert call.first("deploy_list")["version"] == call.first("deploy_list_nodes", **DEPLOY)["version"] == "1"
    for kind, keys in promised_keys.RESOURCES.items():
        resource = call.client.result("get_resource", resource_type=kind, resource_id=1).structured_content
        assert set(keys.split()) <= resource.keys()


def work_on_the_node(call, log):
    sent = call("node_send_command", **NODE, command=f"echo one two | tee {log}", timeout=0)
    assert call("node_get_command", command_id=sent["command_id"], **WAIT)["reply"] == "one two\n"
    endless = call("node_send_command", **NODE, command="sleep 600", timeout=1)
    assert call("node_cancel_command", command_id=endless["command_id"])["cancelled"]
    assert call("node_logs", **NODE, path=str(log), grep="two")["output"].strip() == "one two"
    assert call("node_run_many", command="echo all", tag="demo")["results"][0]["reply"] == "all\n"
    assert call("node_upgrade", **NODE, **WAIT)["reply"] == "Inst bash\n"
    assert call("node_diagnose", **NODE)["disks"]
    assert call("node_check", **NODE, url=f"{call.server.url}/admin/login/")["status"] == 200
    assert call("node_compare", tag="demo", path=str(log))["groups"][0]["node_ids"] == [1]

    def remote(tool, **params):
        return call(f"remote_{tool}", target="this-machine", **params)["data"]

    assert remote("exec", command="echo hi")["stdout"] == "hi\n"
    assert remote("files", operation="read", remotePath=str(log))["content"] == "one two\n"
    assert remote("docker", operation="ps", all=False)["containers"][0]["name"] == "web"
    assert remote("services", operation="status", services=["web"])["services"][0]["sub"] == "running"
    assert remote("processes", operation="list", filter=" checkout.py")["processes"]
    assert remote("status")["totals"]["online"] == remote("panel", action="status")["totals"]["online"] == 1


def find_why_checkout_is_slow_and_fails(call):
    assert call.first("monitor_alarm_list", category="error_rate", **APP)["status"] == "Alarming"
    slowest = call.first("monitor_trace_search", **APP)
    spans = call("monitor_trace_get", trace_id=slowest["sample_trace_ids"][0])["spans"]
    assert (slowest["name"], max(spans, key=lambda span: span["own_cost"])["name"]) == ("GET /order", "charge card")
    assert any("PAYMENT_MS" in change["detail"] for change in call("recent_changes", **APP)["records"])
    assert "GET /order" in call("app_logs", **APP, grep=" 502 ")["nodes"][0]["output"]
    (failing,) = call("log_search", **APP, grep=r'" 5\d\d ', since="1h")["patterns"]
    assert "GET /order" in failing["example"]
    assert failing["first_seen"]


def query_a_prometheus(call, machine, folder):
    assert "can enable demo-prometheus" in call.client.invoke("monitor_query", query="1 + 1")["error"]["message"]
    with Prometheus(folder) as prometheus:
        machine.apply(metric_sources=[{"name": "demo-prometheus", "url": prometheus.url, "enable": True}])
        assert call("monitor_query", query="1 + 1")["series"][0]["last"] == 2


def command_the_app(call):
    assert "checkout.py" in call("app_send_command", **APP, command="list-files", **WAIT)["reply"]
    (asked,) = call("app_send_command", **APP, command="ping", timeout=0)["instances"]
    assert call("app_get_command", command_id=asked["command_id"], **WAIT)["reply"] == "pong"
    assert (call("app_stop", **APP, **WAIT)["status"], page_of(call.server)) == ("succeeded", None)
    assert (call("app_start", **APP, **WAIT)["status"], page_of(call.server)["version"]) == ("succeeded", "1")


def run_the_runbook(call):
    assert "instead of 'Hello from the demo'" in call("runbook_show_notice", dry_run=True)["nodes"][0]["output"]
    ran = call("runbook_show_notice", text="Closed", **WAIT)
    assert (ran["status"], page_of(call.server)["message"]) == ("succeeded", "Closed")
    assert call("change_get", change_id=ran["change_id"])["revertible"]
    assert call("change_revert", change_id=ran["change_id"], **WAIT)["status"] == "succeeded"
    assert page_of(call.server)["message"] == "Hello from the demo"


def edit_a_file(call):
    (path,) = call.client.result("get_resource", resource_type="node", resource_id=1).structured_content[
        "writable_paths"
    ]
    edit = partial(call, "file_edit", **NODE, **WAIT, path=path)
    assert edit(edits=[{"old": '"17:00"', "new": '"20:00'}])["status"] == "rolled_back"
    assert edit(edits=[{"old": "17:00", "new": "20:00"}])["status"] == "succeeded"
    assert page_of(call.server)["hours"]["closes"] == "20:00"


def change_the_config(call):
    assert call("config_set", **APP, configs={"GREETING": "Hi"}, publish=True)["publish_version"] == 2
    assert (call("app_restart", **APP, **WAIT)["status"], page_of(call.server)["message"]) == ("succeeded", "Hi")
    assert call.first("config_history", **APP)["changes"][0]["after"] == "Hi"
    newest = next(each for each in call("recent_changes", **APP)["records"] if each["kind"] == "config")
    assert "+GREETING=Hi" in call("change_get", change_id=newest["change_id"])["diff"]
    assert call("config_rollback", **APP, version=1)["publish_version"] == 3
    call("config_set", **APP, configs={"GREETING": "Staged"})
    assert call("config_discard", **APP)["discarded"][0]["after"] == "Staged"
    config = {each["key"]: each["value"] for each in call("config_get", **APP)["records"]}
    assert (config["GREETING"], config["PLATFORM_SECRET"]) == ("Hello from the demo", "[MASKED]")


def ship(call):
    def serving(job):
        assert job["status"] in ("succeeded", "Success"), job
        return page_of(call.server)["version"]

    assert serving(call("deploy_compile", **DEPLOY, **WAIT)) == "1"
    assert call.first("deploy_list_versions", **DEPLOY)["version"] == "2"
    assert serving(call("deploy_install", **DEPLOY, **NODE, **WAIT)) == "2"
    assert serving(call("deploy_rollback", **DEPLOY, **WAIT)) == "1"
    assert "rolled back from it" in call.first("deploy_list_versions", **DEPLOY)["rejected"]
    # Both wait behind the rollout, so they end before they begin.
    rollout = call("deploy_rollout", **DEPLOY, version="2")
    assert call("job_cancel", job_id=call("deploy_compile", **DEPLOY)["job_id"])["status"] == "cancelled"
    run = call("pipeline_trigger", pipeline_id="checkout-main")
    assert call("pipeline_cancel", run_id=run["run_id"])["cancelled"]
    assert call("pipeline_get_run", run_id=run["run_id"], **WAIT)["status"] == "Cancelled"
    assert serving(call("job_get", job_id=rollout["job_id"], **WAIT)) == "2"
    assert call.first("deploy_list_history", **DEPLOY, action="rollback")["token_name"] == "demo"


def ask_for_approval(call, here):
    here.apply(nodes=[{"name": "this-machine", "approval": "shell"}])
    held = call.client.invoke("node_send_command", **NODE, command="true")["error"]
    assert call("approval_get", approval_id=held["approval_id"])["status"] == "pending"
    assert call.first("get_audit_log", success=False)["action"] == "node_send_command"
    assert call("approval_cancel", approval_id=held["approval_id"])["cancelled"]
    assert call("access_request", node_ids=["this-machine"], level="shell", minutes=5, reason="A tour")["url"]
    command = {"action": "node_send_command", "params": {**NODE, "command": "true"}}
    plan = call("plan_submit", title="Held", steps=[command])
    assert (plan["status"], call("plan_cancel", plan_id=plan["plan_id"])["status"]) == ("held", "cancelled")


def run_a_plan(call):
    steps = [
        {"action": "config_set", "params": {**APP, "configs": {"GREETING": "Planned"}, "publish": True}},
        {"action": "app_restart", "params": APP},
        {"action": "node_check", "params": {**NODE, "host": "127.0.0.1", "port": free_port()}},
    ]
    plan = call("plan_submit", title="Greet anew", steps=steps)
    assert call("plan_get", plan_id=plan["plan_id"], **WAIT)["status"] == "reverted"
    assert page_of(call.server)["message"] == "Hello from the demo"


@pytest.mark.slow
def test_every_action_has_something_real_to_act_on(machine, systemd, tmp_path):
    require("git"), require("docker")
    systemd.add_running("web")
    systemd.install(tmp_path / "bin")
    stand_ins.install(tmp_path / "bin", "apt-get", "echo Inst bash")
    here = machine(PATH=f"{tmp_path}/bin:{os.environ['PATH']}", STARDUST_RATE_LIMIT=0)
    with (
        DockerEngine() as engine,
        here.serve("--demo", DOCKER_HOST=engine.host) as server,
        official.connect(server, re.search(r"sdmcp_\w{32}", server.output)[0]) as client,
    ):
        call = Tour(client, server)
        look_around(call)
        work_on_the_node(call, tmp_path / "log")
        find_why_checkout_is_slow_and_fails(call)
        query_a_prometheus(call, here, tmp_path / "prometheus")
        command_the_app(call)
        edit_a_file(call)
        change_the_config(call)
        ship(call)
        run_the_runbook(call)
        run_a_plan(call)
        ask_for_approval(call, here)
    assert call.called == {*registry.actions, "runbook_show_notice"}
    assert (server.process.returncode, page_of(server)) == (0, None)

    with here.serve("--demo") as again:
        assert eventually(lambda: page_of(again))["version"] == "2"
    assert ("sdmcp_" in again.output, page_of(again)) == (False, None)


@pytest.mark.slow
def test_the_plan_that_waits_for_a_newcomer_runs(machine):
    require("git")
    here = machine()
    with (
        here.serve("--demo") as server,
        official.connect(server, re.search(r"sdmcp_\w{32}", server.output)[0]) as client,
    ):
        approval_id = re.search(r"Plan: +\S+/approval/(\d+)/", server.output)[1]
        assert client.invoke("job_get", job_id=1, **WAIT)["status"] == "succeeded"

        here.run("approval", "approve", approval_id)

        eventually(lambda: (page_of(server) or {}).get("version") == "2", timeout=120)
        ends = ("audit", "export", "--kind", "end", "--action", "plan_submit")
        end = json.loads(eventually(lambda: here.run(*ends)))
        assert (end["outcome"], end["error"]) == ("ok", "")


@pytest.mark.slow
def test_the_demo_takes_over_nothing_of_the_users(db):
    rows.app("Checkout")
    refused = manage("serve", "--demo", "--bind", "127.0.0.1:0")
    assert (refused.returncode, "needs the name checkout in apps" in refused.stderr) == (1, True)
