from datetime import timedelta

from django.utils import timezone

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.core.actor import Actor, ActorKind
from tests.support.world import MARK


def furnish(world):
    token = world.owner.token
    world.auth = AuthContext(Actor(ActorKind.TOKEN, token.name, token.pk), f"{MARK}_action", "node", Level.SHELL)
    approval = Approval(request_json="{}", targets={}, expire_time=timezone.now() + timedelta(minutes=5))
    approval.auth = world.auth
    approval.save()
    world.add(approval)
