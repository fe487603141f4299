import json
import threading

import pytest

from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Scope
from stardust_mcp.audit.models import Entry
from stardust_mcp.changes.models import Change
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs import queue, runner
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.releases.execution import install_steps
from stardust_mcp.releases.models import DeploySet, Install
from stardust_mcp.runbooks import previews
from stardust_mcp.runbooks.models import Runbook
from tests.runbooks.writing import approve, outputs, statuses, write
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually
from tests.support.shop import Shop

ONE = {"node_ids": ["web-1"]}


def work_off(job_id, method=runner.run):
    """Does what a worker would, at a moment that the test chooses."""
    Job.objects.filter(pk=job_id).update(status="running", lease_holder="test")
    method(Job.objects.get(pk=job_id), threading.Event())


def test_values_reach_the_script_as_variables_and_never_as_code(worker, sshd, agent, tmp_path):
    rows.ssh_node(sshd, tags=["web"])
    types = {"text": {"type": "string", "pattern": "(?s).*"}, "ratio": {"type": "number"}}
    types |= {"count": {"type": "integer", "default": 7}, "deep": {"type": "boolean"}}
    write(params=types, script='cat; printf "%s|" "$PARAM_TEXT" $PARAM_RATIO $PARAM_COUNT $PARAM_DEEP; echo oh >&2')
    text = f"'; touch {tmp_path}/a; '\"$(touch {tmp_path}/b)`touch {tmp_path}/c`\n@script@ \\ é"

    result = agent.invoke("runbook_fix", text=text, ratio=1e-7, deep="true")

    node = {"node_id": Node.objects.get().pk, "node_name": "web-1", "status": "succeeded", "exit_code": 0}
    assert result["nodes"] == [node | {"output": f"{text}|0.0000001|7|true|oh\n"}]
    assert (result["status"], list(tmp_path.iterdir())) == ("succeeded", [])
    assert agent.invoke("job_get", job_id=result["job_id"])["nodes"] == result["nodes"]
    change = Change.objects.get(pk=result["change_id"])
    assert (change.kind, change.status, change.reverter) == ("runbook", "succeeded", "")


@pytest.mark.parametrize(
    ("pattern", "value", "complaint"),
    [
        ("^[a-z]+$", "pages\n", "must match"),
        ("[a-z]+", "pages; reboot", "must match"),
        ("a|b", "ab", "must match"),
        (r"\d+", "٣", "must match"),
        ("[a-z-]+", "-delete", "must not start with '-'"),
        (".*", "x" * 1001, "at most 1000"),
        (r"([a-z]+\.?)+", "a" * 60 + "!", "in time"),
    ],
    ids=range(7),
)
def test_a_value_must_match_as_a_whole(web, agent, pattern, value, complaint):
    write(params={"x": {"type": "string", "pattern": pattern}})
    refused = agent.refusal("runbook_fix", x=value)
    assert (refused.kind, complaint in refused.message, Job.objects.count()) == ("invalid_params", True, 0)


def test_the_first_failure_stops_the_rest_and_the_nodes_that_were_reached_are_undone(worker, web, agent, journal):
    write(
        script=f"echo run >>{journal}",
        verify=f"[ $(grep -c run {journal}) -lt 2 ] || {{ echo too many; exit 3; }}",
        undo=f"echo undo >>{journal}",
    )

    result = agent.invoke("runbook_fix")

    assert (result["status"], statuses(result)) == ("rolled_back", ["rolled_back", "failed", "skipped"])
    assert [node["exit_code"] for node in result["nodes"]] == [0, 3, None]
    assert "On web-2, the check (verify) exited with 3: too many." in result["message"]
    assert journal.read_text().split() == ["run", "run", "undo", "undo"]


def test_a_batch_runs_side_by_side_and_a_failure_without_undo_says_what_stays(worker, web, agent, journal):
    write(batch_size=2, script=f"echo >>{journal}; until [ $(wc -l <{journal}) = 2 ]; do sleep 0.05; done; exit 4")

    result = agent.invoke("runbook_fix")

    assert (result["status"], statuses(result)) == ("failed", ["failed", "failed", "skipped"])
    assert "no undo, so whatever it did stays done" in result["message"]


def test_a_node_that_was_not_reached_is_not_undone_and_a_failed_undo_is_named(worker, agent, sshd):
    rows.local_node("web-1", tags=["web"]), rows.ssh_node(sshd, "web-2", tags=["web"], host_key=[])
    write(undo="echo stuck; exit 5")

    result = agent.invoke("runbook_fix")

    assert (result["status"], statuses(result)) == ("rollback_failed", ["rollback_failed", "failed"])
    assert outputs(result) == ["> undo\nstuck\n", ""]


def test_a_script_is_killed_at_its_timeout(worker, web, agent):
    write(timeout=1, script="sleep 60")
    (node,) = agent.invoke("runbook_fix", **ONE)["nodes"]
    assert (node["status"], node["exit_code"], "timed out" in node["error"]) == ("failed", None, True)


def test_long_output_is_cut_to_its_end(worker, web, agent):
    write(batch_size=3, script="seq 100000")
    result = agent.invoke("runbook_fix")
    assert all(node["truncated"] and node["output"].endswith("100000\n") for node in result["nodes"])
    assert sum(map(len, outputs(result))) <= 8192


def test_a_dry_run_shows_the_preview_needs_no_approval_and_changes_nothing(web, agent, journal):
    Node.objects.update(approval=2)
    days = {"days": {"type": "integer"}}
    write(approval=True, params=days, preview="echo would $PARAM_DAYS", script=f"echo run >>{journal}")

    result = agent.invoke("runbook_fix", days=3, dry_run=True)

    assert (outputs(result), result["revertible"]) == (["would 3\n"] * 3, False)
    assert (journal.read_text(), Job.objects.count(), Approval.objects.count()) == ("", 0, 0)


def test_each_run_needs_its_own_approval_which_is_bound_to_the_script_and_the_nodes(worker, web, agent):
    write(approval=True, level="read", run_on={"tag": "few"}, script="echo one")
    Node.objects.filter(name="web-1").update(tags=["few"])
    approve(agent.refusal("runbook_fix"))
    write(script="echo two")
    approve(held := agent.refusal("runbook_fix"))
    assert Approval.objects.get(pk=held.error["approval_id"]).request["resolved"]["script"] == "echo two"
    Node.objects.filter(name="web-2").update(tags=["few"])
    approve(agent.refusal("runbook_fix"))

    result = agent.invoke("runbook_fix")

    assert (outputs(result), result["change_id"]) == (["two\n"] * 2, None)
    assert agent.refusal("runbook_fix").kind == "approval_required"


def test_a_queued_run_keeps_the_script_that_it_was_called_with(web, agent):
    write(script="echo old")
    job_id = agent.invoke("runbook_fix", timeout=0, **ONE)["job_id"]
    assert agent.invoke("runbook_fix", timeout=0, **ONE)["job_id"] == job_id
    write(script="echo new")

    work_off(job_id)

    assert outputs(agent.invoke("job_get", job_id=job_id)) == ["old\n"]


@pytest.mark.parametrize(
    ("meanwhile", "cause"),
    [
        (lambda: Runbook.objects.update(enable=False), "is disabled"),
        (lambda: Runbook.objects.all().delete(), "was deleted"),
        (lambda: Runbook.objects.update(level=3), "needs level shell"),
        (lambda: Runbook.objects.update(approval=True), "needs a person's approval"),
        (lambda: Node.objects.update(project=rows.project("other")), "no longer in the runbook's project"),
    ],
)
def test_a_queued_run_is_refused_once_its_right_is_gone(web, journal, meanwhile, cause):
    write(script=f"echo run >>{journal}")
    job_id = Agent.with_everything().invoke("runbook_fix", timeout=0)["job_id"]
    meanwhile()

    work_off(job_id)

    job = Job.objects.get()
    assert (job.status, cause in job.message, journal.read_text()) == ("failed", True, "")


def test_a_secret_value_reaches_the_script_and_nothing_else(worker, web, agent, admin_client, run):
    secret, wrong = "c0rrect-h0rse", "wr0ng h0rse"
    shows = 'echo "got $PARAM_PHRASE, ${#PARAM_PHRASE}"'
    declared = {"phrase": {"type": "string", "pattern": r"\S+", "maxLength": 20, "secret": True}}
    write(params=declared, approval=True, preview=shows, script=f"{shows}; exit 1")
    told = [agent.refusal("runbook_fix", phrase=value).error for value in (wrong, wrong * 2, [wrong])]
    told += [agent.refusal("runbook_fixx", phrase=secret).error, Agent().refusal("runbook_fix", phrase=secret).error]
    told += [agent.refusal("runbook_fix", frase=secret).error]
    told += [agent.result("invoke_action", action_name="runbook_fix", phrase=secret)]
    told += [agent.invoke("runbook_fix", phrase=secret, dry_run=True, **ONE)]
    held = agent.refusal("runbook_fix", phrase=secret, **ONE)
    told += [admin_client.get(held.error["url"]).text, run("approval", "list").out]
    approve(held)

    result = agent.invoke("runbook_fix", phrase=secret, **ONE)

    assert outputs(result) == ["got [MASKED], 13\n"]
    told += [result, admin_client.get(f"/admin/releases/job/{result['job_id']}/change/").text]
    stored = [list(model.objects.values()) for model in (Entry, Job, Step, Change)]
    assert "h0rse" not in json.dumps([told, stored], default=str)


def test_a_secret_value_cannot_be_chosen_to_unmask_another(web, agent):
    write(params={"x": {"type": "string", "pattern": ".+", "secret": True}}, preview="echo password=hunter22")
    for chosen in ("password", "=", "hunter"):
        assert "22" not in agent.invoke("runbook_fix", x=chosen, dry_run=True, **ONE)["nodes"][0]["output"]


def test_an_apps_runbook_runs_in_its_release_with_its_environment_which_cannot_set_a_parameter(
    worker, agent, tmp_path, monkeypatch
):
    monkeypatch.setattr(install_steps, "SETTLE_SECONDS", 0)
    with Shop(tmp_path, [rows.local_node("web-1")]) as shop:
        area = {"area": {"type": "string", "enum": ["pages"]}}
        write(run_on={"app": "checkout"}, params=area, script='echo "$(cat edition) $GREETING $PARAM_AREA"')
        agent.invoke("config_set", app_id="checkout", configs={"GREETING": "hi", "PARAM_AREA": ".."}, publish=True)
        assert shop.ship(agent)["status"] == "succeeded"
        only_the_app = Agent(shop.app, level="operate")

        result = only_the_app.invoke("runbook_fix", area="pages", **ONE)

    assert outputs(result) == ["one hi pages\n"]
    assert only_the_app.invoke("job_get", job_id=result["job_id"])["status"] == "succeeded"
    assert Agent(Node.objects.get(), level="shell").refusal("runbook_fix", area="pages").kind == "not_found"


def test_a_cancelled_run_is_killed_and_undone(worker, web, agent, journal):
    write(script=f"echo run >>{journal}; sleep 60", undo=f"echo undo >>{journal}")
    job_id = agent.invoke("runbook_fix", timeout=0)["job_id"]
    eventually(journal.read_text)

    result = agent.invoke("job_cancel", job_id=job_id, timeout=60)

    assert (result["status"], statuses(result)) == ("cancelled", ["rolled_back", "skipped", "skipped"])
    assert journal.read_text().split() == ["run", "undo"]


def test_an_approver_reads_the_values_the_preview_of_each_group_of_nodes_and_the_scripts(web, sshd):
    rows.ssh_node(sshd, "web-4", tags=["web"], host_key=[])
    days = {"days": {"type": "integer"}}
    runbook = write(params=days, preview="echo $PARAM_DAYS old files", script="echo clear", undo="echo back")

    shown = previews.run(runbook, Scope.everything(SYSTEM), {"days": 3}, []).show()

    values, unreachable, *rest = ((part.title, part.text) for part in shown.parts)
    assert (shown.summary, shown.revertible) == ("Run the runbook fix on web-1, web-2, web-3, web-4", True)
    assert (values, unreachable[0], "host key" in unreachable[1]) == (
        ("Parameters", "PARAM_DAYS=3"),
        "Preview on web-4",
        True,
    )
    assert rest == [
        ("Preview on web-1, web-2, web-3", "3 old files"),
        ("Script", "echo clear"),
        ("Undone with", "echo back"),
    ]


def test_a_reader_can_neither_fill_an_apps_queue_nor_page_the_team(web, agent, monkeypatch):
    monkeypatch.setattr(queue, "MAX_OPEN", 1)
    deploy = DeploySet.objects.create(name="checkout", app=rows.app(), runner="systemd", unit="checkout")
    Install.objects.create(deploy=deploy, node=web[0])
    Receiver.objects.create(name="pager", url="json://127.0.0.1:9")  # no worker runs, so nothing is sent
    write("look", run_on={"app": "checkout"}, level="read", params={"n": {"type": "integer"}}, script="false")
    write("fix", run_on={"app": "checkout"}, script="false")
    reader = Agent(rows.project())

    look = reader.invoke("runbook_look", n=1, timeout=0)
    assert reader.refusal("runbook_look", n=2, timeout=0).kind == "busy"
    fix = agent.invoke("runbook_fix", timeout=0)

    for job, notifications in (look, 0), (fix, 1):
        work_off(job["job_id"])
        assert (Job.objects.get(pk=job["job_id"]).status, Notification.objects.count()) == ("failed", notifications)
