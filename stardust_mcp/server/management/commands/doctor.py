from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from stardust_mcp.core import cli
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.server.doctor import examine


class Command(cli.Command):
    help = "Check this installation. It changes nothing, and exits non-zero on a failure, but not on a warning."
    migrates = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", dest="as_json", help="print JSON instead of a table")

    def run(self, as_json: bool, **_: Any) -> None:
        findings = list(examine())
        self.print_rows([asdict(finding) for finding in findings], as_json)
        if failed := [finding.check for finding in findings if finding.status == "failure"]:
            raise Failed(f"These checks failed: {', '.join(failed)}.")
