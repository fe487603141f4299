from argparse import ArgumentParser
from typing import Any

from stardust_mcp.core import cli
from stardust_mcp.gateway import credentials


class Command(cli.Command):
    help = "Manage the proxy that serves the routes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.subcommand(parser, "issue-secret", self.issue_secret)

    def issue_secret(self, **_: Any) -> None:
        """Print a new secret for Traefik's HTTP provider. The earlier one stops working."""
        self.stdout.write(credentials.issue(self.actor))
        self.say("Shown only now. Traefik sends it as a bearer to /api/v1/gateway/traefik. An earlier one is void.")
