"""A plan that waits for the newcomer's decision, as if an agent on call had proposed it."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from stardust_mcp.access import principal, tokens
from stardust_mcp.access.models import Grant, Token
from stardust_mcp.access.scope import GrantType, Level
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.dispatch.dispatcher import Caller, dispatch
from stardust_mcp.releases.models import DeploySet, Pipeline


@transaction.atomic  # so that no thread is started for the action, which the fork that follows would not survive
def propose(deploy: DeploySet, pipeline: Pipeline, base_url: str) -> str:
    """The address of its approval page. It ships through the pipeline, since there is no install to restart yet."""
    token = Token(name="demo-on-call", approval=Level.OPERATE, expire_time=timezone.now() + timedelta(days=7))
    grant = Grant(resource_type=GrantType.PROJECT, resource_id=deploy.app.project_id, level=Level.OPERATE)
    tokens.issue(token, [grant])  # nobody gets its secret
    steps = [
        {"action": "config_set", "params": {"app_id": deploy.app_id, "configs": {"FAIL_EVERY": "0"}, "publish": True}},
        {"action": "pipeline_trigger", "params": {"pipeline_id": pipeline.pk}},
        {
            "action": "node_check",
            "params": {"node_id": deploy.build_node_id, "url": f"http://127.0.0.1:{deploy.port}/order"},
            "expect": {"required": ["status"], "properties": {"status": {"const": 200}}},
        },
    ]
    plan = {"title": "Stop the failing payments", "reason": "Every fourth order fails, as FAIL_EVERY=4 asks."}
    actor = Actor(ActorKind.TOKEN, token.name, token.pk)
    caller, recorder = Caller(principal.load(actor), base_url), AuditRecorder(actor, Kind.CALL, tool="demo")
    return str((dispatch(caller, "plan_submit", plan | {"steps": steps}, recorder=recorder).data or {})["url"])
