import threading

import pytest
from django.contrib.auth.models import User

from stardust_mcp.access.models import Token
from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.delivery import deliver
from stardust_mcp.fleet.models import Command
from stardust_mcp.gateway.models import Cluster
from tests.support.agent import Agent
from tests.teams.people import url


def issue(person, name="bot", **fields):
    form = {"name": name, "lifetime": "1h", "tools": "compact", "actions": "*"}
    person.client.post(url(Token, "add"), form | fields)
    return Token.objects.filter(name=name).first()


def levels(agent):
    listed = agent.tool("list_authorized_resources")
    return {each["name"]: each["level"] for kind in ("projects", "nodes") for each in listed[kind]}


def test_the_command_line_names_an_owner(run, teammate):
    assert "no user named" in run("token", "issue", "bot", "--owner", "nobody").err
    assert run("token", "issue", "bot", "--all", "--owner", "teammate").code == 0
    assert run("token", "show", "bot", "--json").json["owner"] == "teammate"


def test_a_member_issues_only_for_themselves_and_within_their_role(teammate, owner, shop, bank):
    assert not issue(teammate, projects=shop.pk, project_level=3)
    assert not issue(teammate, projects=bank.pk, project_level=1)
    token = issue(teammate, projects=shop.pk, project_level=2, owner=owner.user.pk, all_nodes="on")
    assert (token.owner, list(map(str, token.grants.all()))) == (teammate.user, ["operate on project shop"])
    assert not teammate.edit(token, owner="")
    assert Token.objects.get().owner == teammate.user
    teammate.become("approver")
    assert not issue(teammate, "second", projects=shop.pk)


def test_save_as_new_makes_no_token(teammate, shop):
    token = issue(teammate, projects=shop.pk)
    teammate.edit(token, name="copy", _saveasnew=1)
    assert Token.objects.count() == 1


def test_a_token_has_no_more_than_its_owner_has_at_that_moment(owner, node, vault):
    agent = Agent.with_everything(owner=owner.user)
    shell = {"command": "true", "timeout": 0}
    assert agent.invoke("node_send_command", node_id=node.pk, **shell)["status"] == "ready"
    assert agent.refusal("node_send_command", node_id=vault.pk, **shell).kind == "forbidden"
    owner.become("operator")
    assert "has operate, within its owner's" in agent.refusal("node_send_command", node_id=node.pk, **shell).message
    User.objects.update(is_active=False)
    assert agent.rpc("tools/list").status_code == 401
    owner.user.delete()
    assert not Token.objects.exists()


def test_the_token_of_someone_without_a_role_does_not_read_what_is_shared(teammate, shop):
    Cluster.objects.create(name="shared", addresses=["http://127.0.0.1:1"])
    agent = Agent(shop, owner=teammate.user)
    assert agent.invoke("gateway_list_clusters")["total"] == 1
    teammate.user.memberships.all().delete()
    assert agent.invoke("gateway_list_clusters")["total"] == 0


def test_queued_work_stops_when_the_owner_loses_the_role(owner, node, tmp_path):
    agent = Agent(node, level="shell", owner=owner.user)
    agent.invoke("node_send_command", node_id=node.pk, command=f"touch {tmp_path}/ran", timeout=0)
    owner.become("operator")
    deliver(Command.objects.get(), threading.Event())
    assert Command.objects.get().status != "ready"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("by_name", [True, False])
def test_the_listed_levels_are_those_that_hold(owner, node, vault, by_name):
    grants = (node, vault, node.project, vault.project) if by_name else ("node", "project")
    agent = Agent(*grants, level="shell", owner=owner.user)
    assert levels(agent) == {"shop": "shell", "web-1": "shell"}
    owner.join(vault.project, "viewer")
    assert levels(agent) == {"shop": "shell", "web-1": "shell", "bank": "read", "vault-1": "read"}
    owner.user.memberships.all().delete()
    assert levels(agent) == {}


def test_an_admin_disables_the_projects_tokens_but_resets_only_their_own(owner, teammate, outsider, shop, bank):
    owned, unowned, shared = (Agent(shop, owner=teammate.user).token, Agent(shop).token, Agent(shop, bank).token)
    digests = set(Token.objects.values_list("digest"))
    for person, token in [(owner, owned), (owner, unowned), (owner, shared), (outsider, owned), (teammate, unowned)]:
        assert person.press(token, "reset").status_code in (403, 404)
    assert set(Token.objects.values_list("digest")) == digests
    assert teammate.press(owned, "reset").status_code == 200
    for token in (owned, unowned, shared):
        owner.press(token, "disable")
    assert list(Token.objects.filter(enable=True)) == [shared]


def test_the_team_whose_rows_a_token_is_granted_finds_its_creation_in_the_audit(shop, node):
    Agent(node)
    assert Entry.objects.get(action="token_create").projects == str(shop.pk)
