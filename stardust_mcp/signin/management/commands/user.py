from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User

from stardust_mcp.core import cli
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.signin import factors


class Command(cli.Command):
    help = "The admin's users. `createsuperuser` makes one, and `changepassword` replaces a password."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.subcommand(parser, "reset-mfa", self.reset_mfa).add_argument("name", metavar="NAME")

    def reset_mfa(self, name: str, **_: Any) -> None:
        """Remove a user's authenticator app, passkeys and recovery codes, and end their sessions."""
        user = _find(name)
        if not factors.reset(self.actor, user):
            self.say(f"{user.username} has no second factor. Nothing was changed.")
            return
        advice = " They enrol a new one at their next login." if settings.STARDUST_REQUIRE_MFA else ""
        self.say(f"Removed the second factors of {user.username}, and ended their sessions.{advice}")


def _find(name: str) -> User:
    name = User.normalize_username(name.strip())
    if user := User.objects.filter(username=name).first():
        return user
    similar = User.objects.filter(username__iexact=name).first()
    raise Failed(f"No user is named {name!r}." + (f" Did you mean {similar.username!r}?" if similar else ""))
