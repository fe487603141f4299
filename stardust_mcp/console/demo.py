"""`serve --demo`: a project with this machine as its node, and a token to try it with."""

from collections.abc import Callable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Grant, Token
from stardust_mcp.access.scope import GrantType, Level
from stardust_mcp.console.apply import apply
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.models import Project

NAME = "demo"
INVENTORY = {
    "projects": [{"name": NAME, "remark": "Made by serve --demo"}],
    "nodes": [{"name": "this-machine", "project": NAME, "kind": "local", "tags": [NAME]}],
}


def prepare(base_url: str, say: Callable[[str], None]) -> None:
    if Project.objects.filter(Project.called(NAME)).exists():
        say(f"The demo is set up already. `stardust-mcp token reset {NAME}` gives its token a new secret.")
        return
    with transaction.atomic():
        apply(SYSTEM, INVENTORY)
        grant = Grant(resource_type=GrantType.PROJECT, resource_id=Project.by_name(NAME).pk, level=Level.SHELL)
        secret = tokens.issue(Token(name=NAME, expire_time=timezone.now() + timedelta(days=7)), [grant])
    say(f"Demo token (7 days, shown only now): {secret}")
    say("It has a shell on this machine, as you. Connect a client with:")
    say(f'  claude mcp add --transport http stardust {base_url}/mcp --header "Authorization: Bearer {secret}"')
