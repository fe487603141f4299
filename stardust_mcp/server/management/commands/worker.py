from typing import Any

from stardust_mcp.core import cli
from stardust_mcp.core.stopping import stop_on_signals
from stardust_mcp.fleet.connections import shared_connections
from stardust_mcp.worker import scheduler


class Command(cli.Command):
    help = "Run the background worker alone, until SIGTERM. Any number of them can share one database."

    def run(self, **_: Any) -> None:
        self.say("The background worker is running.")
        with shared_connections():
            scheduler.run(stop_on_signals())
