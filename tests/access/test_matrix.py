"""Every registered action against every kind of caller that must not reach it. No action is listed by name."""

import json
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.utils import timezone

from stardust_mcp.access import principal
from stardust_mcp.access.models import Membership, Usage
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.dispatch import deadline, registry, visible_actions
from stardust_mcp.dispatch.dispatcher import Caller, dispatch
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.protocol.failures import Failure
from stardust_mcp.releases.models import Pipeline
from tests.support import rows
from tests.support.agent import Agent
from tests.support.tables import Snapshot
from tests.support.world import MARK, World

LEVEL_OF_ROLE = {"viewer": Level.READ, "approver": Level.READ, "operator": Level.OPERATE, "admin": Level.SHELL}


class Matrix:
    """Each action with its least parameters, and with each optional id in turn.

    A caller is a function of an action's name and parameters, which returns the data or {"error": {"kind": …}}.
    """

    def __init__(self, monkeypatch):
        self.world = world = World(Agent.with_everything(rate=0))
        self.project, self.other = world[Project], rows.project("other")
        world.owner.tool("get_resource", resource_type="node", resource_id=world[Node].pk)
        world.owner.tool("search_resources", keyword=world[Node].name)
        self.last_entry = Entry.objects.latest("pk").pk
        self.calls = {}
        for action in visible_actions.everything():
            least = world.params(action)
            optional = [need.field for need in action.needs if need.field not in least and not need.select]
            for params in least, *(world.params_with(action, field) for field in optional):
                self.calls[f"{action.name}({', '.join(params)})"] = action, params
        self._ran, self._really, self._run = False, False, deadline.run
        monkeypatch.setattr(deadline, "run", self._note_run)

    def _note_run(self, action, call, seconds, held, *further):
        self._ran = True
        return self._run(action, call, seconds, held, *further) if self._really else held.close() or {}

    def attempt(self, caller, call, *, really=False):
        """Whether the action was reached, and the answer. Unless `really`, nothing is done in its place."""
        action, params = self.calls[call]
        self._ran, self._really = False, really
        data = caller(action.name, dict(params))
        refusals = ["forbidden", *["not_found"] * (action.name not in registry.actions)]  # outsiders know no runbook
        assert self._ran or data["error"]["kind"] in refusals, (call, data)
        return self._ran, data

    def allowed(self, caller):
        return {call for call in self.calls if self.attempt(caller, call)[0]}

    def names_a_row(self, call):
        action, params = self.calls[call]
        return any(need.field in params for need in action.needs)

    def declared_above(self, level):
        return {
            call
            for call, (action, params) in self.calls.items()
            if action.level_for(action.parameters.accept(params)) > level
        }

    def shows_the_project(self, call, data):
        return f"{MARK}-" in json.dumps({key: value for key, value in data.items() if key not in self.calls[call][1]})

    def assert_kept_out(self, callers):
        """Each call is refused, or names no row, lists nothing and changes nothing."""
        before, changing = Snapshot(), self.declared_above(Level.READ)
        for who, caller in callers.items():
            for call in self.calls:
                if self.names_a_row(call) or call in changing:
                    assert not self.attempt(caller, call)[0], (who, call)
                    continue
                Entry.objects.filter(pk__gt=self.last_entry).delete()  # one may list one's own refused calls
                data = self.attempt(caller, call, really=True)[1]
                assert not self.shows_the_project(call, data), (who, call, data)
                assert not data.get("total"), (who, call, data)
        assert effects_since(before) == set()


@pytest.fixture
def matrix(db, monkeypatch):
    return Matrix(monkeypatch)


def effects_since(snapshot):
    return {(model, pk) for model, pk in snapshot.changes() if model._meta.app_label != "audit" and model is not Usage}


def over_mcp(agent):
    def call(name, params):
        reply = agent.rpc("tools/call", {"name": "invoke_action", "arguments": {"action_name": name, "params": params}})
        if reply.status_code == 401:
            return {"error": {"kind": "forbidden"}}
        return reply.json()["result"]["structuredContent"]

    return call


def token(*grants, **fields):
    return over_mcp(Agent(*grants, rate=0, **fields))


def dispatched(make_principal, *arguments):
    def call(name, params):
        try:
            return dispatch(Caller(make_principal(*arguments), base_url=""), name, params).data
        except Failure as failure:
            return {"error": {"kind": failure.kind, "message": failure.message}}

    return call


def person(user):
    return dispatched(principal.for_user, user)


def user(*memberships, permissions=(), **fields):
    """`user((project, "viewer"))`"""
    made = User.objects.create(username=f"user-{User.objects.count()}", **fields)
    for project, role in memberships:
        Membership.objects.create(project=project, user=made, role=role)
    for name in permissions:
        app_label, codename = name.split(".")
        made.user_permissions.add(Permission.objects.get(content_type__app_label=app_label, codename=codename))
    return made


def test_tokens_without_a_right_in_the_project_are_kept_out(matrix):
    project, other = matrix.project, matrix.other
    disabled = Agent(project, level="shell", rate=0)
    disabled.token.grants.update(enable=False)
    removed, inactive = user((project, "admin"), (other, "admin")), user((project, "admin"))
    callers = {
        "no grant": token(),
        "another project": token(other, rows.local_node("other", project=other), level="shell"),
        "disabled grant": over_mcp(disabled),
        "its owner was removed": token(project, level="shell", owner=removed),
        "its owner was never in": token("project", "node", "app", level="shell", owner=user((other, "admin"))),
        "its owner is inactive": token(project, level="shell", owner=inactive),
    }
    Membership.objects.filter(user=removed, project=project).delete()
    User.objects.filter(pk=inactive.pk).update(is_active=False)

    matrix.assert_kept_out(callers)


def test_an_expired_token_is_not_let_in(matrix):
    expired = Agent.with_everything(expire_time=timezone.now() - timedelta(seconds=1))

    for action, params in matrix.calls.values():
        arguments = {"action_name": action.name, "params": params}
        assert expired.rpc("tools/call", {"name": "invoke_action", "arguments": arguments}).status_code == 401


@pytest.mark.slow
def test_people_without_a_right_in_the_project_are_kept_out(matrix):
    people = {
        "no role": user(is_staff=True),
        **{f"{role} elsewhere": user((matrix.other, role)) for role in LEVEL_OF_ROLE},
        "an unrelated permission": user(permissions=["auth.change_group", "auth.view_group"], is_staff=True),
        "an inactive admin": user((matrix.project, "admin"), is_active=False),
        "an inactive superuser": user(is_superuser=True, is_staff=True, is_active=False),
    }

    matrix.assert_kept_out({who: person(each) for who, each in people.items()})


def test_a_webhook_reaches_its_own_project_alone(matrix):
    pipeline = matrix.world[Pipeline]
    elsewhere = World(Agent(), "other")[Pipeline]
    own, foreign = (
        dispatched(principal.for_webhook, "webhook", each.pk, each.deploy.app.project_id)
        for each in (pipeline, elsewhere)
    )

    allowed = matrix.allowed(own)
    assert allowed & matrix.declared_above(Level.READ)
    assert not allowed & matrix.declared_above(Level.OPERATE)
    before = Snapshot()
    for call in matrix.calls:
        ran, data = matrix.attempt(foreign, call, really=not matrix.names_a_row(call))
        assert not (ran and matrix.names_a_row(call)), call
        assert not (ran and matrix.shows_the_project(call, data)), (call, data)
    assert effects_since(before) == set()


@pytest.mark.parametrize(
    "role", ["operator", *(pytest.param(role, marks=pytest.mark.slow) for role in ("viewer", "approver", "admin"))]
)
def test_a_role_may_what_a_grant_of_its_level_may_and_nothing_higher(matrix, role):
    project, other, level = matrix.project, matrix.other, LEVEL_OF_ROLE[role]
    higher = matrix.declared_above(level)
    granted = matrix.allowed(token(project, level=level.label))
    assert not granted & higher
    assert granted & matrix.declared_above(level - 1)
    by_group, group = user(), Group.objects.create(name="team")
    by_group.groups.add(group)
    Membership.objects.create(project=project, group=group, role=role)
    high_elsewhere = Agent(other, level="shell", rate=0)
    high_elsewhere.grant(project, level.label)
    callers = {
        "a member": person(user((project, role))),
        "a member by a group": person(by_group),
        "a member who is an admin elsewhere": person(user((project, role), (other, "admin"))),
        "a member's shell token": token(project, level="shell", owner=user((project, role))),
        "a token with shell elsewhere": over_mcp(high_elsewhere),
        "a token for everything": token("project", "node", "app", level=level.label),
    }

    for who, caller in callers.items():
        allowed = matrix.allowed(caller)
        assert (granted - allowed, allowed & higher) == (set(), set()), who


@pytest.mark.parametrize("kind", ["token", "viewer"])
def test_whatever_a_reader_is_allowed_runs_and_changes_nothing(matrix, kind):
    """This holds whatever level an action declares."""
    reader = token(matrix.project) if kind == "token" else person(user((matrix.project, "viewer")))
    before, ran = Snapshot(), 0

    for call in matrix.calls:
        ran += matrix.attempt(reader, call, really=True)[0]
        assert effects_since(before) == set(), call

    assert ran > len(matrix.calls) / 3


def test_the_same_calls_pass_for_those_with_every_right(matrix):
    """Or the refusals above might be for some other reason."""
    callers = {
        "token": over_mcp(matrix.world.owner),
        "superuser": person(user(is_superuser=True, is_staff=True)),
        "command line": dispatched(principal.for_operator, Actor(ActorKind.COMMAND_LINE, "operator")),
    }
    listings = {call for call in matrix.calls if not matrix.names_a_row(call)} - matrix.declared_above(Level.READ)

    for who, caller in callers.items():
        assert matrix.calls.keys() - matrix.allowed(caller) == set(), who
        for call in listings:
            assert matrix.shows_the_project(call, matrix.attempt(caller, call, really=True)[1]), (who, call)


def test_a_django_permission_lets_a_person_run_the_actions_that_name_it(matrix):
    named = {call: tuple(action.permissions) for call, (action, _) in matrix.calls.items() if action.permissions}
    holders = {each: person(user(permissions=each, is_staff=True)) for each in set(named.values())}
    viewing = Permission.objects.filter(codename__startswith="view_").values_list("content_type__app_label", "codename")
    viewer = person(user(permissions=[".".join(each) for each in viewing], is_staff=True))

    assert named
    assert [call for call, each in named.items() if not matrix.attempt(holders[each], call)[0]] == []
    assert not matrix.allowed(viewer) & matrix.declared_above(Level.READ)


def test_outsiders_neither_find_nor_get_a_resource(matrix):
    world, other = matrix.world, matrix.other
    disabled = Agent(matrix.project, level="shell")
    disabled.token.grants.update(enable=False)
    outsiders = [
        Agent(),
        Agent(other, rows.local_node("other", project=other), level="shell"),
        Agent.with_everything(owner=user((other, "admin"))),
        disabled,
    ]

    for kind, resource_type in registry.resource_types.items():
        arguments = {"resource_type": kind, "resource_id": world[resource_type.model].pk}
        assert world.owner.tool("get_resource", **arguments)["id"] == arguments["resource_id"]
        assert world.owner.tool("search_resources", keyword=MARK, resource_type=kind)["total"] == 1
        for agent in outsiders:
            assert agent.result("get_resource", **arguments)["structuredContent"]["error"]["code"] == -32003, kind
            assert agent.tool("search_resources", keyword=MARK)["total"] == 0
