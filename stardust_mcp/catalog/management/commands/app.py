from argparse import ArgumentParser
from typing import Any

from stardust_mcp.catalog import credentials
from stardust_mcp.catalog.models import App
from stardust_mcp.core import cli
from stardust_mcp.core.times import iso
from stardust_mcp.protocol.failures import Failed


class Command(cli.Command):
    help = "Issue, list or revoke the secrets with which an app calls the API."

    def add_arguments(self, parser: ArgumentParser) -> None:
        issue = self.subcommand(parser, "issue-secret", self.issue_secret)
        listing = self.subcommand(parser, "list-secrets", self.list_secrets, listing=True)
        revoke = self.subcommand(parser, "revoke-secret", self.revoke_secret)
        for each in (issue, listing, revoke):
            each.add_argument("name", metavar="NAME", help="the app")
        issue.add_argument("--ingest-only", action="store_true", help="can send traces and alerts, and read nothing")
        revoke.add_argument("secret_id", type=int, metavar="ID", help="from list-secrets")

    def issue_secret(self, name: str, ingest_only: bool, **_: Any) -> None:
        """Print a new secret, once. The app's earlier ones stay valid."""
        self.stdout.write(credentials.issue(self.actor, App.by_name(name), ingest_only=ingest_only))

    def list_secrets(self, name: str, as_json: bool, **_: Any) -> None:
        """List the app's secrets by their first characters."""
        rows = [
            {
                "id": secret.pk,
                "prefix": secret.prefix,
                "ingest_only": secret.ingest_only,
                "issued_by": secret.issued_by,
                "issued": iso(secret.create_time),
                "last_used": iso(secret.last_time),
            }
            for secret in App.by_name(name).secrets.order_by("pk")
        ]
        self.print_rows(rows, as_json)

    def revoke_secret(self, name: str, secret_id: int, **_: Any) -> None:
        """Refuse a secret from now on."""
        app = App.by_name(name)
        if not (secret := app.secrets.filter(pk=secret_id).first()):
            raise Failed(f"{app} has no secret {secret_id}. `app list-secrets` shows their ids.")
        credentials.revoke(self.actor, secret)
        self.say(f"Revoked {secret}")
