"""Every registered action against every token that must not reach it. No action is listed by name to be covered."""

import json
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone

from stardust_mcp.access.scope import Level
from stardust_mcp.dispatch import deadline, registry
from stardust_mcp.fleet.models import Project
from tests.support import rows
from tests.support.agent import Agent
from tests.support.world import MARK, World

ACTIONS = pytest.mark.parametrize("action", registry.actions.values(), ids=registry.actions)
SHOWS_ONLY_OWN_CALLS = "get_audit_log"


@pytest.fixture
def world(db):
    return World(Agent.with_everything())


@pytest.fixture
def runs(monkeypatch):
    """The actions that got as far as running."""
    started, run = [], deadline.run
    monkeypatch.setattr(deadline, "run", lambda action, *rest: started.append(action.name) or run(action, *rest))
    return started


def stored_rows():
    models = (model for model in apps.get_models() if model.__module__.startswith("stardust_mcp."))
    return {
        model: list(model._base_manager.order_by("pk").values())
        for model in models
        if model._meta.app_label != "audit" and model.__name__ != "Usage"
    }


def outsiders(world, level):
    disabled = Agent(world[Project], level="shell")
    disabled.token.grants.update(enable=False)
    other = rows.project("other")
    agents = {
        "no grant": Agent(),
        "another project": Agent(other, rows.local_node("other", project=other), level="shell"),
        "disabled grant": disabled,
    }
    if level > Level.READ:
        agents["too low a level"] = Agent.with_everything(level=Level(level - 1).label)
        agents["high enough elsewhere"] = elsewhere = Agent(other, level="shell")
        elsewhere.grant(world[Project], Level(level - 1).label)
    return agents


def variants(world, action):
    """The least parameters, and those with each optional id in turn."""
    least = world.params(action)
    optional = [need.field for need in action.needs if need.field not in least and not need.select]
    return [least, *(least | {field: world.value(action, field)} for field in optional)]


@ACTIONS
def test_outsiders_get_a_refusal_or_nothing_and_cause_no_effect(world, runs, action):
    level = action.level_for(action.parameters.accept(world.params(action)))
    agents = outsiders(world, level)
    expired = Agent.with_everything(expire_time=timezone.now() - timedelta(seconds=1))
    before = stored_rows()

    for params in variants(world, action):
        arguments = {"action_name": action.name, "params": params}
        assert expired.rpc("tools/call", {"name": "invoke_action", "arguments": arguments}).status_code == 401
        names_a_resource = any(need.field in params for need in action.needs)
        for who, agent in agents.items():
            runs.clear()
            data = agent.result("invoke_action", **arguments)["structuredContent"]
            if names_a_resource or level > Level.READ:
                assert (data.get("error", {}).get("kind"), runs) == ("forbidden", []), (who, params, data)
            elif action.name != SHOWS_ONLY_OWN_CALLS:
                shown = {key: value for key, value in data.items() if key not in params}
                assert f"{MARK}-" not in json.dumps(shown), (who, data)
                assert not data.get("total"), (who, data)

    assert stored_rows() == before


@ACTIONS
def test_the_same_calls_pass_for_the_owner(world, monkeypatch, action):
    """Or the refusals above might be for some other reason."""
    for params in variants(world, action):
        names_a_resource = any(need.field in params for need in action.needs)
        if names_a_resource or action.level > Level.READ:
            with monkeypatch.context() as patch:
                patch.setattr(deadline, "run", lambda _action, _call, _seconds, held: held.close() or {"ran": True})
                assert world.owner.invoke(action.name, **params) == {"ran": True}
        else:
            data = world.owner.invoke(action.name, **params)
            assert action.name == SHOWS_ONLY_OWN_CALLS or f"{MARK}-" in json.dumps(data)


@pytest.mark.parametrize("kind", registry.resource_types)
def test_outsiders_neither_find_nor_get_a_resource(world, kind):
    arguments = {"resource_type": kind, "resource_id": world[registry.resource_types[kind].model].pk}
    assert world.owner.tool("get_resource", **arguments)["id"] == arguments["resource_id"]
    assert world.owner.tool("search_resources", keyword=MARK, resource_type=kind)["total"] == 1

    for agent in outsiders(world, Level.READ).values():
        assert agent.result("get_resource", **arguments)["structuredContent"]["error"]["code"] == -32003
        assert agent.tool("search_resources", keyword=MARK)["total"] == 0
