from argparse import ArgumentParser
from typing import Any

from stardust_mcp.access import action_set, switches
from stardust_mcp.access.models import Switches
from stardust_mcp.core import cli
from stardust_mcp.dispatch import visible_actions


class Command(cli.Command):
    help = "The two switches of /mcp: EnableMcp and McpActionSet. A change holds from the next call."

    def add_arguments(self, parser: ArgumentParser) -> None:
        self.subcommand(parser, "status", self.status, listing=True)
        self.subcommand(parser, "enable", self.enable)
        self.subcommand(parser, "disable", self.disable)
        self.subcommand(parser, "actions", self.actions).add_argument(
            "names", metavar="SET", help="'*' for all, or modules and action names between commas"
        )

    def status(self, as_json: bool, **_: Any) -> None:
        """Show the switches, and the actions that they leave."""
        now = Switches.load()
        self.print_fields({"enabled": now.enable_mcp, "action_set": now.action_set, "actions": _left_by(now)}, as_json)

    def enable(self, **_: Any) -> None:
        """Switch MCP on."""
        switches.change(enable_mcp=True)
        self.say("MCP is on.")

    def disable(self, **_: Any) -> None:
        """Switch MCP off: /mcp answers 404 to everyone."""
        switches.change(enable_mcp=False)
        self.say("MCP is off.")

    def actions(self, names: str, **_: Any) -> None:
        """Limit the actions that exist for any token."""
        left = _left_by(switches.change(action_set=names.strip()))
        self.say(f"{len(left)} of {len(visible_actions.everything())} actions are enabled.")


def _left_by(now: Switches) -> list[str]:
    return [
        each.name
        for each in visible_actions.everything()
        if action_set.includes(now.action_set, each.name, each.module)
    ]
