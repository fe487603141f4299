"""Every registered action as a plan's step and inside an access window. Neither allows more than the grants do."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.access import principal
from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.models import Approval, Token
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import App
from stardust_mcp.dispatch import holding, visible_actions
from stardust_mcp.dispatch.caller import Caller, PlanStep
from stardust_mcp.dispatch.dispatcher import dispatch
from stardust_mcp.fleet.models import Node
from stardust_mcp.protocol.failures import Failure
from tests.access.test_matrix import matrix, over_mcp  # noqa: F401
from tests.support.agent import Agent


def widest_approval(world, agent, **fields):
    """At shell, for every row there is: more than the token could ever have asked for."""
    rows = [row for row in world.rows.values() if isinstance(row, Resource)]
    named = {"node_ids": [world[Node].pk], "app_ids": [world[App].pk]}
    approval = Approval(
        fingerprint=fields["status"],
        request_json=json.dumps({"arguments": named}),
        targets={row.label: "" for row in rows},
        projects=str(world[Node].project_id),
        expire_time=timezone.now() + timedelta(hours=1),
        **fields,
    )
    approval.auth = AuthContext(principal.for_token(agent.token.pk).actor, "any", "any", Level.SHELL)
    approval.save()
    return approval


def submitting_a_plan(agent):
    return lambda name, params: over_mcp(agent)(
        "plan_submit", {"title": "Try", "steps": [{"action": name, "params": params}]}
    )


def as_a_running_step(agent, approval):
    actions, token = {each.name: each for each in visible_actions.everything()}, principal.for_token(agent.token.pk)

    def call(name, params):
        level = actions[name].level_for(actions[name].parameters.accept(params))
        caller = Caller(token, approved_level=level, plan_step=PlanStep(0, approval.pk, lambda _: None))
        try:
            return dispatch(caller, name, params).data
        except Failure as failure:
            return {"error": {"kind": failure.kind, "message": failure.message}}

    return call


@pytest.mark.slow
@pytest.mark.parametrize("level", ["operate", "read", None])
def test_a_plan_and_a_window_allow_no_more_than_the_grants(matrix, monkeypatch, level):  # noqa: F811
    """The token has shell in another project, so that it may submit plans whatever it has here."""
    monkeypatch.setattr(holding, "resolve_further", lambda _: None)  # the matrix has no nodes that could be asked
    agent = Agent(matrix.other, level="shell", rate=0)
    if level:
        agent.grant(matrix.project, level)
    matrix.calls = {call: each for call, each in matrix.calls.items() if each[0].name != "plan_submit"}
    granted = matrix.allowed(over_mcp(agent))
    changes = granted & matrix.declared_above(Level.READ)
    Token.objects.filter(pk=agent.token.pk).update(approval=Level.OPERATE)

    submitted = matrix.allowed(submitting_a_plan(agent))
    ran = matrix.allowed(as_a_running_step(agent, widest_approval(matrix.world, agent, status="used")))
    widest_approval(matrix.world, agent, status="approved", window_minutes=60)
    in_window = matrix.allowed(lambda name, params: held_is_refused(over_mcp(agent)(name, params)))

    assert submitted == granted
    assert (ran - granted, in_window - granted) == (set(), set())
    if level == "operate":  # or the two above might hold for some other reason
        assert min(len(changes & ran), len(changes & in_window)) > len(changes) / 2
    else:
        assert not changes


def held_is_refused(data):
    kind = data.get("error", {}).get("kind")
    return {"error": {"kind": "forbidden"}} if kind in ("approval_required", "busy") else data
