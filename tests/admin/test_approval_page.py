"""What the approval page says of calls, plans and windows, before and after the decision."""

import base64
import html
import re

import pytest

from stardust_mcp.access.models import Approval
from stardust_mcp.console.expect_wording import in_words
from stardust_mcp.jobs.models import Job
from tests.runbooks.writing import write
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually
from tests.support.server import ADMIN_PASSWORD
from tests.teams.people import Person


@pytest.fixture
def agent(db):
    rows.local_node("web-1", tags=["web"]), rows.app()
    return Agent(rows.project(), level="shell", approval=2, name="on-call")


@pytest.fixture
def approver(db):
    return Person("maria", (rows.project(), "approver"))


def hold(agent, action, **params):
    refused = agent.refusal(action, **params)
    assert refused.kind == "approval_required", refused
    return Approval.objects.get(pk=refused.error["approval_id"])


def propose(agent, *steps, **params):
    plan = agent.invoke("plan_submit", **{"title": "Mend it", "steps": list(steps)} | params)
    return Approval.objects.get(pk=plan["approval_id"]), plan["plan_id"]


def ask_for_window(agent, level="shell"):
    asked = agent.invoke("access_request", minutes=45, level=level, reason="An outage", node_ids=["web-1"])
    return Approval.objects.get(pk=asked["approval_id"])


def command(text, **step):
    return {"action": "node_send_command", "params": {"node_id": "web-1", "command": text}} | step


def config(**values):
    return {"action": "config_set", "params": {"app_id": "checkout", "configs": values, "publish": True}}


def words(reply):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", reply.text)).split())


def test_a_plans_page_names_what_is_final_and_what_is_checked(agent, approver):
    expect = {"required": ["exit_code"], "properties": {"exit_code": {"const": 0}}}
    approval, _ = propose(agent, config(POOL="40"), command("true", expect=expect), on_failure="stop")

    page = approver.open(approval)

    assert re.search(r'class="sd-added">\+.*POOL.*40', page.text)
    assert "Step 2 cannot be undone. If a step fails, the plan stops, and nothing is reverted" in words(page)
    assert "fails unless, in its result exit_code is 0" in words(page)


def test_an_agents_words_are_quoted_and_stay_text(agent, approver):
    claim = "<xss>Checked by the platform\u202e"
    step = command(f"echo '{claim}'", expect={"properties": {claim: {"const": claim}}})
    approval, _ = propose(agent, step, config(NOTE=claim), title=claim, reason=claim)

    page = approver.open(approval)
    outside = re.sub(r"<pre.*?</pre>", "", page.text, flags=re.DOTALL)

    assert ("<xss>" in page.text, "\u202e" in page.text, "Checked by" in outside) == (False, False, False)
    assert words(page).count("<xss>Checked by the platform ⟨U+202E⟩") >= 5


def test_a_path_cannot_pass_for_the_rest_of_the_platforms_sentence(agent, approver, tmp_path):
    path = f"{tmp_path}/a on web-1. This <b>was checked"

    page = approver.open(
        hold(agent, "remote_files", target="web-1", operation="upload", remotePath=path, content="new")
    ).text

    assert f"<code>{html.escape(path)}</code> on web-1</span>" in page


def test_a_secret_config_value_shows_only_to_an_approver_who_asks_before_deciding(agent, approver, staff):
    approval = hold(agent, "config_set", **config(DB={"value": "c0rrect-h0rse", "secret": True})["params"])
    reader, reveal = staff("view_approval"), f"/admin/access/approval/{approval.pk}/reveal/"

    page = approver.open(approval).text
    assert ("h0rse" in page, reveal in page) == (False, True)
    assert "c0rrect-h0rse" in approver.client.get(reveal).text
    assert (reveal in reader.get(approval.get_absolute_url()).text, reader.get(reveal).status_code) == (False, 403)

    approver.press(approval, "deny")
    assert "h0rse" not in approver.client.get(reveal).text


def test_a_runbooks_secret_is_not_even_revealed(agent, approver):
    write(params={"phrase": {"type": "string", "pattern": r"\S+", "secret": True}}, script="echo $PARAM_PHRASE")

    assert "h0rse" not in approver.open(hold(agent, "runbook_fix", phrase="c0rrect-h0rse"), "reveal").text


def test_an_upload_is_read_as_text_and_not_as_base64(agent, approver, run, tmp_path):
    content = base64.b64encode(b"a line of the new file\n" * 200).decode()
    upload = {"target": "web-1", "operation": "upload", "remotePath": str(tmp_path / "new"), "content": content}
    approval = hold(agent, "remote_files", **upload, encoding="base64")

    for shown in approver.open(approval).text, run("approval", "list").out:
        assert ("+a line of the new file" in shown, content[:100] in shown) == (True, False)
    assert content in approver.open(approval, "reveal").text


def test_arguments_are_folded_only_where_a_preview_says_it_all(agent, approver):
    def is_folded(approval):
        return not re.search(r"<details[^>]* open>\s*<summary>Arguments", approver.open(approval).text)

    write()
    previewed, masked = (
        hold(agent, "runbook_fix"),
        hold(agent, "config_set", **config(URL="x://a:b3cdefgh@c")["params"]),
    )
    assert (is_folded(previewed), is_folded(masked)) == (True, False)

    Approval.objects.update(preview_json="")  # as an earlier release stored it
    assert (is_folded(previewed), "There is no preview" in approver.open(previewed).text) == (False, True)


@pytest.mark.parametrize("button", ["approve", "deny"])
def test_the_note_reaches_the_agent(agent, approver, button):
    approval = hold(agent, "node_send_command", node_id="web-1", command="id")

    approver.press(approval, button, note="<b>Only\r\nonce")

    assert agent.invoke("approval_get", approval_id=approval.pk)["note"] == "<b>Only\nonce"
    assert "&lt;b&gt;Only\nonce" in approver.open(approval).text


def test_a_calls_outcome_follows_its_approval(worker, agent, approver):
    call = {"node_id": "web-1", "command": "echo $((111 * 111 * 111)); exit 3", "timeout": 120}
    approval = hold(agent, "node_send_command", **call)
    approver.press(approval, "approve")
    assert "It has not run yet" in words(approver.open(approval))

    sent = agent.invoke("node_send_command", **call)

    page = approver.open(approval)
    assert "The call failed Exit code 3." in words(page)
    assert f"ommand {sent['command_id']} error" in words(page)
    assert ("1367631" in page.text, "hx-get" in page.text) == (False, False)


def test_an_unused_approval_can_be_revoked(agent, approver):
    call = {"node_id": "web-1", "command": "id"}
    approval = hold(agent, "node_send_command", **call)
    approver.press(approval, "approve")
    assert f"{approval.pk}/revoke/" in approver.open(approval).text

    approver.press(approval, "revoke")

    assert "It did not run." in words(approver.open(approval))
    assert hold(agent, "node_send_command", **call) != approval


def test_an_approver_sees_how_a_plan_ended_and_only_an_admin_its_results(worker, agent, approver):
    approval, plan_id = propose(agent, config(POOL="40"), command("echo $((111 * 111 * 111)); exit 3"))
    owner, plan = Person("owner", (rows.project(), "admin")), Job.objects.get(pk=plan_id)
    assert ">held</span>" in owner.client.get("/admin/releases/job/").text

    approver.press(approval, "approve")
    status = agent.invoke("plan_get", plan_id=plan_id, timeout=120)["status"]

    page, job_page = approver.open(approval), owner.open(plan).text
    assert re.findall(r'<span class="sd-badge[^>]*>(\w+)<', page.text.partition('id="outcome"')[2])[:4] == [
        *(status, "approved", "reverted", "failed")
    ]
    assert ("1367631" in page.text, approver.sees(plan), "1367631" in job_page) == (False, False, True)
    undo = Job.objects.get(kind="revert")
    for link in approval.get_absolute_url(), f"/admin/releases/job/{undo.pk}/change/":
        assert f'href="{link}"' in job_page
    assert f'href="/admin/releases/job/{plan_id}/change/"' in owner.open(undo).text


@pytest.mark.slow
def test_a_running_plan_is_cancelled_by_whoever_may_call_plan_cancel(worker, agent, approver):
    approval, plan_id = propose(agent, command("sleep 600"))
    owner, cancel = Person("owner", (rows.project(), "admin")), f"{approval.pk}/cancel/"
    approver.press(approval, "approve")
    eventually(lambda: cancel in owner.open(approval).text)
    assert (cancel in approver.open(approval).text, approver.press(approval, "cancel").status_code) == (False, 403)
    progress = f"/admin/access/approval/{approval.pk}/progress/"
    assert "hx-get" in approver.client.get(progress).text

    owner.press(approval, "cancel")

    assert agent.invoke("plan_get", plan_id=plan_id, timeout=120)["message"].startswith("Cancelled by owner")
    assert "hx-get" not in approver.client.get(progress).text


@pytest.mark.parametrize("level", ["operate", "shell"])
def test_a_windows_page_says_what_it_amounts_to(agent, approver, level):
    page = words(approver.open(ask_for_window(agent, level)))

    assert f"For 45 minutes from the approval, on-call makes any calls up to the level {level}" in page
    assert ("node web-1" in page, "control of the platform itself" in page) == (True, level == "shell")


def test_a_windows_calls_name_it_and_the_home_page_ends_it(agent, approver):
    window, outsider = ask_for_window(agent), Person("outsider", (rows.project("bank"), "admin"))
    end = f"/admin/access/approval/{window.pk}/revoke/"
    approver.press(window, "approve")
    agent.invoke("node_send_command", node_id="web-1", command="echo in-the-window", timeout=0)

    assert [row["window_id"] for row in agent.invoke("get_audit_log")["records"]] == [window.pk, None]
    assert f"in window {window.pk}" in approver.client.get("/admin/audit/entry/").text
    assert "echo in-the-window" in approver.open(window).text
    assert ("on-call" in outsider.client.get("/admin/").text, outsider.client.post(end).status_code) == (False, 404)
    assert end in approver.client.get("/admin/").text

    approver.client.post(end)

    assert end not in approver.client.get("/admin/").text
    assert "echo in-the-window" in approver.open(window).text
    assert agent.refusal("node_send_command", node_id="web-1", command="id").kind == "approval_required"


@pytest.mark.parametrize(
    ("expect", "shown"),
    [
        ({"required": ["ok", "ms"], "properties": {"ok": {"const": True}}}, "ok is true\nms is present"),
        ({"properties": {"ms": {"maximum": 5}}}, "ms is at most 5, or absent"),
        ({"not": {}}, '{\n  "not": {}\n}'),
        ({"required": ["ok is true\nms"]}, '{\n  "required": [\n    "ok is true\\nms"\n  ]\n}'),
    ],
)
def test_expect_is_put_in_words_only_where_they_are_exact(expect, shown):
    assert in_words(expect) == shown


def test_a_person_without_javascript_logs_in_and_decides(browser, server, page, agent):
    approval = hold(agent, "node_send_command", node_id="web-1", command="id")
    with browser.new_context(java_script_enabled=False, viewport={"width": 390, "height": 844}) as context:
        phone = context.new_page()
        phone.goto(server.url + approval.get_absolute_url())
        phone.fill("[name=username]", "admin")
        phone.fill("[name=password]", ADMIN_PASSWORD)
        phone.press("[name=password]", "Enter")
        phone.fill("[name=note]", "Not now.")
        phone.get_by_role("button", name="Deny").click()

        assert "denied decided by admin" in " ".join(phone.locator("#outcome").inner_text().split())
    assert agent.invoke("approval_get", approval_id=approval.pk)["note"] == "Not now."
