from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from stardust_mcp.backup.restore import restore
from stardust_mcp.core import cli
from stardust_mcp.core.key_history import history


class Command(cli.Command):
    help = "Read a backup into a new home and an empty database, SQLite or PostgreSQL."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def run(self, file: Path, **_: Any) -> None:
        manifest = restore(self.actor, file)
        self.say(f"Restored the state of {manifest.time} into {settings.STARDUST_HOME}.")
        self.say("Tokens that were disabled after that time work again: check `stardust-mcp token list`.")
        if history().unretired:
            self.say("It still needs a former secret key: run `stardust-mcp secret-key rotate`.")
