"""The command line in this process, since starting Django for each call would take most of the time."""

import json
from dataclasses import dataclass

from django.core.management import execute_from_command_line


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def run_command(capsys, *arguments):
    code = 0
    capsys.readouterr()
    try:
        execute_from_command_line(["stardust-mcp", *map(str, arguments)])
    except SystemExit as ending:
        code = ending.code
    return Ran(code, *capsys.readouterr())
