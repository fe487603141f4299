"""A whole installation, driven from outside."""

import json
import os
import subprocess

from tests.support.programs import eventually
from tests.support.server import Process, Server, manage


class Machine:
    """A home of its own, and the command line that goes with it. On SQLite, unless DATABASE_URL is given."""

    def __init__(self, home, **variables):
        self.home = home
        self.variables = {"STARDUST_HOME": home, "DATABASE_URL": "", **variables}

    def attempt(self, *arguments):
        return manage(*arguments, **self.variables)

    def run(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def serve(self, *arguments, **variables):
        return Server(*arguments, **self.variables | variables)

    def work(self, **variables):
        return Process("worker", **self.variables | variables)

    def apply(self, **sections):
        self.home.mkdir(exist_ok=True)
        (self.home / "inventory.json").write_text(json.dumps(sections))
        self.run("apply", self.home / "inventory.json")

    def issue(self, *flags):
        return self.run("token", "issue", os.urandom(4).hex(), "--all", "--level", "shell", "--rate", "0", *flags)

    def audit(self):
        return [json.loads(line) for line in self.run("audit", "export", "--format", "jsonl").splitlines()]


def children(pid):
    """The live children, oldest first."""
    argv = ["ps", "--ppid", str(pid), "--sort=start_time,pid", "-o", "pid=,stat="]  # ids wrap around
    table = subprocess.run(argv, capture_output=True, text=True, check=False)
    return [int(child) for child, state in map(str.split, table.stdout.splitlines()) if state[0] != "Z"]


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def web_workers(server):
    gunicorn = children(server.process.pid)[0]
    return eventually(lambda: len(found := children(gunicorn)) == 2 and found)
