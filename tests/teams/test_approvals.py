import pytest

from stardust_mcp.access.models import Approval
from stardust_mcp.access.principal import for_user
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.dispatch.dispatcher import Caller, dispatch
from stardust_mcp.dispatch.tasks import repeat_approved_calls
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.protocol.failures import ApprovalRequired
from stardust_mcp.releases.models import Install, Job
from stardust_mcp.sdk import Escalate, Need, schema
from tests.support.agent import Agent
from tests.teams.people import Person


@pytest.fixture(autouse=True)
def _protected(node):
    Node.objects.update(approval=Level.OPERATE)


@pytest.fixture
def approved(deploy, teammate, owner):
    """The teammate's restart, which the worker has yet to repeat."""
    teammate.press(deploy, "restart")
    owner.press(Approval.objects.get(), "approve")
    return Approval.objects.get(status="approved")


def ask(agent, action="node_upgrade", **params):
    return Approval.objects.get(pk=agent.refusal(action, **params).error["approval_id"])


def approves(person, approval):
    person.press(approval, "approve")
    return Approval.objects.get(pk=approval.pk).status == "approved"


def repeated(approval):
    repeat_approved_calls()
    approval.refresh_from_db()
    return approval


def publish_config(deploy):
    Node.objects.update(approval=None)
    Agent(deploy.app, level="operate").invoke("config_set", app_id=deploy.app_id, configs={"A": "1"}, publish=True)
    Node.objects.update(approval=Level.OPERATE)


def test_a_held_button_runs_once_its_own_team_approves(deploy, teammate, outsider, shop):
    reply = teammate.press(deploy, "restart")
    approval = repeated(Approval.objects.get())
    assert (reply.url, Job.objects.count()) == (approval.get_absolute_url(), 0)
    assert (teammate.sees(approval), outsider.sees(approval)) == (True, False)
    assert not approves(teammate, approval) and not approves(outsider, approval)
    assert approves(Person("approver", (shop, "approver")), approval)
    assert repeated(repeated(approval)).outcome == f"It was submitted as job {Job.objects.get().pk}."
    call = Entry.objects.get(action="app_restart", outcome="ok")
    assert (approval.status, call.actor_name, call.approver) == ("used", "teammate", "approver")


def test_an_approvers_own_confirmation_is_recorded_as_the_approval(deploy, owner):
    owner.press(deploy, "restart")
    approval = repeated(Approval.objects.get())
    assert (approval.status, approval.decided_by, Job.objects.get().auth_approval) == ("used", "owner", approval.pk)
    assert Entry.objects.get(action="approval_approve").actor_name == "owner"
    assert Entry.objects.get(action="app_restart").approver == "owner"


def test_under_four_eyes_nobody_approves_their_own_request_or_their_tokens(deploy, node, shop):
    Project.objects.update(four_eyes=True)
    lead, root = Person("lead", (shop, "admin")), Person("root", is_staff=True, is_superuser=True)
    for asker, other in [(lead, root), (root, lead)]:
        asker.press(deploy, "restart")
        for approval in Approval.objects.last(), ask(Agent(node, level="operate", owner=asker.user), node_id=node.pk):
            assert (approves(asker, approval), approves(other, approval)) == (False, True)
    assert not Job.objects.exists()


def test_a_request_that_touches_two_projects_needs_an_approver_of_both(deploy, vault, owner, outsider):
    Install.objects.create(deploy=deploy, node=vault)
    approval = ask(Agent(deploy.app, level="operate"), "app_restart", app_id=deploy.app_id)
    for person in owner, outsider:
        assert not person.sees(approval) and not approves(person, approval)
    owner.press(deploy, "restart")
    assert not Job.objects.exists()
    owner.join(vault.project, "approver")
    assert owner.sees(approval) and approves(owner, approval)


def test_a_request_that_touches_no_project_is_the_platforms(add_action, shop, owner):
    def tidy(call):
        return {}

    add_action(tidy, level=Level.OPERATE)
    approval = ask(Agent(shop, level="operate", approval=Level.OPERATE, owner=owner.user), "tidy")
    assert not owner.sees(approval) and not approves(owner, approval)
    assert approves(Person("platform", permissions=["change_approval"]), approval)


def test_the_repeat_has_the_rights_that_the_person_has_by_then(approved, teammate):
    teammate.become("viewer")
    assert "needs level operate" in repeated(approved).outcome
    assert (approved.status, Job.objects.count()) == ("revoked", 0)


@pytest.mark.parametrize("role", ["operator", "admin"])
def test_the_repeat_asks_anew_if_the_config_changed(approved, deploy, teammate, role):
    publish_config(deploy)
    teammate.become(role)  # nobody has seen the new config, so the worker must not approve it in their name
    assert "asks anew" in repeated(approved).outcome
    assert (Approval.objects.last().status, Job.objects.count()) == ("pending", 0)


def test_the_repeat_is_bound_to_its_approval_though_the_node_is_no_longer_protected(approved, deploy):
    publish_config(deploy)
    Node.objects.update(approval=None)
    assert "asks anew" in repeated(approved).outcome
    assert not Job.objects.exists()


def test_a_call_that_escalates_is_repeated_at_the_level_that_was_approved(add_action, node, owner):
    def tidy(call):
        if call.auth.level < Level.SHELL:
            raise Escalate(Level.SHELL, "It deletes files.")
        return {}

    add_action(tidy, level=Level.OPERATE, needs=[Need(Node, "id")], input_schema=schema.params(id=schema.ref("node")))
    Project.objects.update(four_eyes=True)
    with pytest.raises(ApprovalRequired):
        dispatch(Caller(for_user(owner.user), repeats_when_approved=False), "tidy", {"id": node.pk})
    lead = Person("lead", (node.project, "approver"))
    for level in Level.OPERATE, Level.SHELL:
        approval = Approval.objects.get(status="pending", auth_level=level)
        assert approves(lead, approval)
        repeated(approval)
    assert approval.outcome == "It ran."


def test_a_repeat_that_ran_has_used_its_approval(approved):
    Node.objects.update(approval=None)
    assert (repeated(approved).status, Job.objects.get().auth_approval) == ("used", approved.pk)
