import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from stardust_mcp.audit.recorder import record_change
from stardust_mcp.backup.save import save
from stardust_mcp.core import cli
from stardust_mcp.core.key_history import history


class Command(cli.Command):
    help = "Write the database, the archives and the secret key to one zip file. The server may go on running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def run(self, file: Path, **_: Any) -> None:
        with_key = not os.environ.get("STARDUST_SECRET_KEY")
        record_change(self.actor, "backup", {"file": str(file.absolute())})
        save(file, with_key=with_key)
        self.say(
            f"Wrote {file}. It holds the secret key: guard it like the server itself."
            if with_key
            else f"Wrote {file}. Restoring it needs the same STARDUST_SECRET_KEY, which it does not hold."
        )
        if not with_key and history().unretired:
            self.say("It needs STARDUST_OLD_SECRET_KEYS too, since a rotation is unfinished.")
