from datetime import timedelta

from django.utils import timezone

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.core.actor import Actor, ActorKind


def furnish(world):
    token = world.owner.token
    world.auth = AuthContext(Actor(ActorKind.TOKEN, token.name, token.pk), f"{world.mark}_action", "node", Level.SHELL)
    expire_time = timezone.now() + timedelta(minutes=5)
    approval = Approval(fingerprint=world.mark, request_json="{}", targets={}, expire_time=expire_time)
    approval.auth = world.auth
    approval.save()
    world.add(approval)
