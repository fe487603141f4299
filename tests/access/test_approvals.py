from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from stardust_mcp.access import approvals, tokens
from stardust_mcp.access.context import AffectedResources
from stardust_mcp.access.models import Approval
from stardust_mcp.access.principal import for_operator, for_token
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.fleet.models import Command, Node
from stardust_mcp.protocol.failures import Failed, Forbidden
from tests.support import rows
from tests.support.agent import Agent, Refused

PERSON = Actor(ActorKind.USER, "operator", 1)


@pytest.fixture
def node(db):
    return rows.local_node(upgrade_channels={"security": "true"})


@pytest.fixture
def agent(node):
    return Agent(node, level="shell", approval=Level.SHELL)


def send(agent, node, command="uptime"):
    """The command's status, or the refusal."""
    try:
        return agent.invoke("node_send_command", node_id=node.pk, command=command, timeout=0)["status"]
    except Refused as refused:
        return refused


def approved(agent, node, **options):
    return approvals.decide(for_operator(PERSON), send(agent, node, **options).error["approval_id"], approve=True)


def test_a_held_call_does_nothing_and_says_where_to_decide(agent, node):
    Receiver.objects.create(name="pager", url="json://127.0.0.1:1")
    held, approval = send(agent, node), Approval.objects.get()
    assert (held.code, held.kind, held.error["approval_id"]) == (-32003, "approval_required", approval.pk)
    assert held.error["url"] == f"http://testserver/admin/access/approval/{approval.pk}/change/"
    assert held.error["url"] in Notification.objects.get().body
    assert (Command.objects.count(), Entry.objects.last().outcome) == (0, "denied")


def test_an_agents_reason_makes_no_mention_markup_or_link_in_the_notification(agent, node):
    Receiver.objects.create(name="pager", url="json://127.0.0.1:1")
    params = {"node_id": node.pk, "command": "uptime"}
    agent.result("invoke_action", action_name="node_send_command", params=params, reason="@all <!here> [a](b) \u202e")
    assert "Reason given: @\u200ball <\u200b!here> [a]\u200b(b) ⟨U+202E⟩\n" in Notification.objects.get().body


def test_calls_below_the_level_are_not_held(agent, node):
    assert agent.invoke("node_upgrade", node_id=node.pk)["status"] == "ready"


def test_a_protected_node_holds_any_token_from_its_level_upward(node):
    Node.objects.update(approval=Level.OPERATE)
    agent = Agent(node, level="shell")
    assert agent.refusal("node_upgrade", node_id=node.pk).kind == send(agent, node).kind == "approval_required"
    assert agent.invoke("node_search", keyword="")["total"] == 1


def test_repeating_a_pending_call_opens_no_second_request(agent, node):
    by_name = agent.refusal("node_send_command", node_id=node.name.upper(), command="uptime", timeout="0")
    assert by_name.error["approval_id"] == send(agent, node).error["approval_id"] == Approval.objects.get().pk


def test_once_approved_it_runs_once_and_the_audit_names_the_approver(agent, node, worker):
    approval = approved(agent, node, command="echo ran")
    assert agent.invoke("approval_get", approval_id=approval.pk)["status"] == "approved"
    assert isinstance(send(agent, node, "echo ran"), str)
    assert Entry.objects.last().approver == "operator"
    assert agent.invoke("node_get_command", command_id=Command.objects.get().pk, timeout=60)["reply"] == "ran\n"
    assert send(agent, node, "echo ran").error["approval_id"] != approval.pk


def test_concurrent_repeats_run_it_once(agent, node):
    def repeat(_):
        try:
            return send(agent, node)
        finally:
            connection.close()

    approved(agent, node)
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(repeat, range(8)))
    assert sorted(getattr(each, "kind", each) for each in answers) == ["approval_required"] * 7 + ["ready"]
    assert (Command.objects.count(), approvals.pending().count()) == (1, 1)


def test_a_repeat_is_held_if_another_uses_the_approval_that_it_has_just_read(agent, node, monkeypatch):
    approved(agent, node)

    def read_and_be_overtaken(found):
        monkeypatch.undo()
        approval = found.last()
        assert send(agent, node) == "ready"
        return approval

    monkeypatch.setattr(QuerySet, "last", read_and_be_overtaken)
    assert (send(agent, node).kind, Command.objects.count()) == ("approval_required", 1)


def test_an_approval_is_bound_to_the_action_and_the_nodes_that_it_reaches(agent, node, add_action):
    def drain(_call):
        return {"done": True}

    def wipe(_call):
        return {"done": True}

    reached = [node]
    for action in (drain, wipe):
        add_action(action, level=Level.SHELL, affects=lambda _self, _call: AffectedResources(touched=reached))
    approvals.decide(for_operator(PERSON), agent.refusal("drain").error["approval_id"], approve=True)

    assert agent.refusal("wipe").kind == "approval_required"
    reached.append(rows.local_node("other"))
    assert agent.refusal("drain").kind == "approval_required"
    reached.pop()
    assert agent.invoke("drain") == {"done": True}


def test_an_approval_is_bound_to_the_token_the_node_and_the_arguments(agent, node):
    other_node = rows.local_node("other")
    agent.grant(other_node, "shell")
    approved(agent, node)
    twin = Agent(node, level="shell", approval=Level.SHELL)
    for held in (send(twin, node), send(agent, other_node), send(agent, node, "uptime ")):
        assert held.kind == "approval_required"
    assert send(agent, node) == "ready"


def test_an_approval_is_bound_to_what_the_arguments_resolved_to(node):
    agent = Agent(node, level="operate", approval=Level.OPERATE)
    held = agent.refusal("node_upgrade", node_id=node.pk, channel="security")
    approvals.decide(for_operator(PERSON), held.error["approval_id"], approve=True)
    Node.objects.update(upgrade_channels={"security": "echo something else"})
    assert agent.refusal("node_upgrade", node_id=node.pk, channel="security").kind == "approval_required"


def test_an_approval_lasts_fifteen_minutes(agent, node):
    approval = approved(agent, node)
    assert approval.expire_time - approval.decided_at == timedelta(minutes=15)
    Approval.objects.update(expire_time=timezone.now())
    assert send(agent, node).kind == "approval_required"


def test_an_expired_request_cannot_be_approved(agent, node):
    held = send(agent, node)
    Approval.objects.update(expire_time=timezone.now())
    with pytest.raises(Failed, match="expired"):
        approvals.decide(for_operator(PERSON), held.error["approval_id"], approve=True)


def test_an_approval_dies_with_its_grant_even_if_that_comes_back(agent, node):
    approved(agent, node)
    agent.token.grants.all().delete()
    agent.grant(node, "shell")
    assert send(agent, node).kind == "approval_required"


def test_an_approval_dies_with_a_grant_that_is_disabled_and_enabled_again(agent, node):
    approved(agent, node)
    grant = agent.token.grants.get()
    for enable in (False, True):
        grant.enable = enable
        grant.save()
    assert send(agent, node).kind == "approval_required"


def test_an_approval_dies_with_its_token_even_if_that_comes_back(agent, node):
    approved(agent, node)
    for enable in (False, True):
        tokens.set_enabled(agent.token, enable)
    assert send(agent, node).kind == "approval_required"


def test_a_denied_call_is_not_asked_again(agent, node):
    approvals.decide(for_operator(PERSON), send(agent, node).error["approval_id"], approve=False)
    refused = send(agent, node)
    assert (refused.kind, refused.message, Approval.objects.count()) == ("forbidden", "operator denied this call.", 1)


def test_no_token_can_approve(agent, node):
    with pytest.raises(Forbidden, match="Only a person"):
        approvals.decide(
            for_token(agent.token.pk),
            send(agent, node).error["approval_id"],
            approve=True,
        )


def test_the_request_is_kept_whole_but_encrypted_and_the_reason_beside_it(agent, node):
    params = {"node_id": node.pk, "command": "psql postgres://u:hunter2@db/x"}
    agent.result("invoke_action", action_name="node_send_command", params=params, reason="Count the orders")
    approval = Approval.objects.get()
    assert (approval.request["arguments"]["command"], approval.reason) == (params["command"], "Count the orders")
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM access_approval")
        assert "hunter2" not in str(cursor.fetchall())


def test_one_token_cannot_bury_the_approvers(agent, node, monkeypatch):
    monkeypatch.setattr(approvals, "MAX_PENDING", 2)
    assert [send(agent, node, f"echo {n}").kind for n in range(3)] == ["approval_required"] * 2 + ["busy"]
