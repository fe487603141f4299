import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from stardust_mcp.core import cli
from stardust_mcp.releases import upload_secrets, versions
from stardust_mcp.releases.models import DeploySet
from stardust_mcp.releases.resource_types import describe_version


class Command(cli.Command):
    help = "Work with deploy sets."

    def add_arguments(self, parser: ArgumentParser) -> None:
        upload = self.subcommand(parser, "upload", self.upload, listing=True)
        upload.add_argument("name", metavar="NAME", help="the deploy set")
        upload.add_argument("file", metavar="FILE", help="a tar, tar.gz or zip archive; - reads stdin")
        upload.add_argument("--version", default="", dest="label", metavar="VERSION", help="default: the next number")
        upload.add_argument("--commit", default="", help="the commit that it was built from")
        for verb, method in ("issue-secret", self.issue_secret), ("revoke-secret", self.revoke_secret):
            self.subcommand(parser, verb, method).add_argument("name", metavar="NAME", help="the deploy set")

    def issue_secret(self, name: str, **_: Any) -> None:
        """Print a secret that can only upload versions of this set, once. Its earlier one stops working."""
        self.stdout.write(upload_secrets.issue(self.actor, DeploySet.by_name(name)))

    def revoke_secret(self, name: str, **_: Any) -> None:
        """Refuse the set's upload secret from now on."""
        deploy = DeploySet.by_name(name)
        upload_secrets.revoke(self.actor, deploy)
        self.say(f"Revoked the upload secret of {deploy}.")

    def upload(self, name: str, file: str, label: str, commit: str, as_json: bool, **_: Any) -> None:
        """Store an archive as a version, and print the version. Installs nothing."""
        deploy = DeploySet.by_name(name)
        with ExitStack() as stack:
            source: IO[bytes] = sys.stdin.buffer if file == "-" else stack.enter_context(Path(file).open("rb"))
            if not source.seekable():
                spool = stack.enter_context(versions.spool())
                while chunk := source.read(1 << 20):
                    spool.write(chunk)
                source = spool.file
            version = versions.upload(self.actor, deploy, source, name=label, commit_id=commit)
        if as_json:
            self.print_json(describe_version(version))
        else:
            self.stdout.write(version.name)
            self.say(f"Stored {version.size} bytes with SHA-256 {version.sha256}.")
