import pytest

from stardust_mcp.access.models import Approval
from stardust_mcp.jobs.models import Job
from tests.support import rows
from tests.support.agent import Agent, Refused
from tests.support.world import World


@pytest.fixture
def ask(db):
    agent = Agent(rows.local_node("web-1"), level="shell", approval=3)

    def ask(command, reason=""):
        call = {"action_name": "node_send_command", "params": {"node_id": "web-1", "command": command}}
        with pytest.raises(Refused) as refused:
            agent.tool("invoke_action", **call, reason=reason)
        return Approval.objects.get(pk=refused.value.error["approval_id"])

    return ask


def test_the_whole_command_is_shown_unmasked(admin_client, ask):
    command = "mysql --password=hunter22\n" + "true\n" * 20_000 + "rm -rf /srv"

    assert command in admin_client.get(ask(command).get_absolute_url()).text


@pytest.mark.parametrize("hidden", ["\u202e", "\u200b", "\r", "\t", "\x1b", "\u00a0", "\u3164", "\U000e0041"])
def test_a_hidden_character_is_spelled_out_and_marked(admin_client, ask, hidden):
    page = admin_client.get(ask(f"ls{hidden}\n/tmp").get_absolute_url()).text

    assert f"ls<mark>⟨U+{ord(hidden):04X}⟩</mark>\n/tmp" in page


def test_a_look_alike_letter_is_pointed_out(admin_client, ask):
    latin, cyrillic = (admin_client.get(ask(f"curl {host}").get_absolute_url()).text for host in ("a.b", "\u0430.b"))

    assert ("not plain ASCII" in latin, "not plain ASCII" in cyrillic) == (False, True)


def test_markup_in_a_command_or_a_reason_stays_text(admin_client, ask):
    page = admin_client.get(ask("echo '</pre><xss>'", reason="<xss>").get_absolute_url()).text

    assert (page.count("&lt;xss&gt;"), page.count("<xss>")) == (3, 0)  # the command is in the preview too


def test_the_second_of_two_decisions_is_told_that_it_came_too_late(admin_client, staff, ask):
    base = f"/admin/access/approval/{ask('id').pk}"

    staff("change_approval").post(f"{base}/deny/")
    late = admin_client.post(f"{base}/approve/", follow=True)

    assert "is denied, not pending" in late.text
    assert f"{base}/approve/" not in late.text
    assert Approval.objects.get().status == "denied"


def test_a_token_cannot_approve(client, ask):
    approval = ask("id")

    reply = client.post(
        f"/admin/access/approval/{approval.pk}/approve/",
        headers={"Authorization": f"Bearer {Agent.with_everything().secret}"},
    )

    assert (reply["Location"].startswith("/admin/login/"), Approval.objects.get().status) == (True, "pending")


def test_pending_calls_lead_the_list_and_are_on_the_home_page(admin_client, ask):
    pending, decided = ask("id"), ask("uptime")
    admin_client.post(f"/admin/access/approval/{decided.pk}/approve/")

    home = admin_client.get("/admin/").text

    assert list(admin_client.get("/admin/access/approval/").context["cl"].result_list) == [pending, decided]
    assert (pending.get_absolute_url() in home, decided.get_absolute_url() in home) == (True, False)


def test_an_outcome_links_to_its_job(admin_client):
    World(Agent.with_everything())
    job, approval = Job.objects.last(), Approval.objects.last()
    Approval.objects.update(outcome=f"It was submitted as job {job.pk}.")

    assert f'href="/admin/releases/job/{job.pk}/change/"' in admin_client.get(approval.get_absolute_url()).text
