"""What `serve` does with an empty database."""

import os
import secrets
from collections.abc import Callable

from django.contrib.auth.models import User
from django.db import IntegrityError, transaction

from stardust_mcp.access.models import Switches


def prepare(say: Callable[[str], None]) -> None:
    if User.objects.exists():
        return
    chosen = os.environ.get("STARDUST_ADMIN_PASSWORD")
    password = chosen or secrets.token_urlsafe(15)
    try:
        with transaction.atomic():
            User.objects.create_superuser("admin", password=password)
            _, switched_on = Switches.objects.get_or_create(pk=1, defaults={"enable_mcp": True})
    except IntegrityError:
        return  # another machine started at the same moment
    shown = "is the one in STARDUST_ADMIN_PASSWORD" if chosen else f"is {password} (shown only now)"
    say(f"Created the user admin. Its password {shown}")
    if switched_on:
        say("Switched MCP on. `stardust-mcp mcp disable` switches it off.")
