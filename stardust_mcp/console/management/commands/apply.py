from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from stardust_mcp.catalog.models import Service
from stardust_mcp.catalog.service_checks import warnings_about
from stardust_mcp.core import cli
from stardust_mcp.inventory import inventory_file
from stardust_mcp.inventory.apply import apply


class Command(cli.Command):
    help = "Create or update what an inventory (YAML, or JSON in a .json file) names: all or nothing. Never deletes."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--dry-run", action="store_true", help="show the changes without making them")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON instead of a table")

    def run(self, file: Path, dry_run: bool, as_json: bool, **_: Any) -> None:
        changes = apply(self.actor, inventory_file.read(file), dry_run=dry_run)
        rows = [
            {"section": each.section, "name": each.name, "change": each.verb, "keys": sorted(each.keys)}
            for each in changes
        ]
        self.print_rows(rows, as_json)
        if dry_run:
            self.say("A dry run: nothing was changed.")
            return
        for warning in warnings_about(Service.objects.all()):
            self.say(f"warning: {warning}")
