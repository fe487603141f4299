"""A real PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import free_port, require


class Postgres:
    def __init__(self, port=None, *, copy_of=None):
        """`copy_of` is a stopped server, whose data this one begins with."""
        self._programs = Path(require("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)))
        self._user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        self.folder = Path(tempfile.mkdtemp(prefix="stardust-postgres-"))
        self.port = port or free_port()
        self.url = f"postgres://stardust@127.0.0.1:{self.port}/postgres"
        if self._user:
            shutil.chown(self.folder, self._user)
        if copy_of:
            subprocess.run(["cp", "-a", copy_of.folder / "data", self.folder], check=True)
        else:
            self._run("initdb", "--username=stardust", "--auth=trust", "--locale=C.UTF-8", "--no-sync")

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off -c max_connections=300"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", self.folder / "log")
        return self

    def stop(self):
        if (self.folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def _run(self, program, *arguments):
        argv = [self._programs.resolve().with_name(program), "-D", self.folder / "data", *arguments]
        subprocess.run(argv, user=self._user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
