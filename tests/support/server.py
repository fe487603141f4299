"""The product's own command line, run as real processes."""

import os
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import psutil

from tests.support.programs import eventually, free_port

ROOT = Path(__file__).parents[2]
ADMIN_PASSWORD = "correct horse battery"


def environment(**variables):
    """The tests' home and database, unless STARDUST_HOME and DATABASE_URL name others."""
    own = {"DJANGO_SETTINGS_MODULE": "stardust_mcp.settings", "STARDUST_ADMIN_PASSWORD": ADMIN_PASSWORD}
    return os.environ | own | {name: str(value) for name, value in variables.items()}


def manage(*arguments, **variables):
    argv = [sys.executable, ROOT / "manage.py", *map(str, arguments)]
    return subprocess.run(argv, env=environment(**variables), capture_output=True, text=True, timeout=120, check=False)


class Process:
    """`manage.py ARGUMENTS` in the background."""

    def __init__(self, *arguments, checkout=ROOT, **variables):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, checkout / "manage.py", *arguments],
            env=environment(**variables),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def stop(self):
        self.process.terminate()
        return self.process.wait(timeout=90)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        print(self.output)


class Server(Process):
    """`serve` under the real gunicorn, ready when constructed."""

    def __init__(self, *arguments, port=None, **variables):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__("serve", "--bind", f"127.0.0.1:{self.port}", *arguments, **variables)
        try:
            eventually(self._ready)
        except BaseException:
            self.stop()
            raise

    def settle(self):
        """Waits for the end of every request whose client has gone."""
        eventually(lambda: not any(self._abandoned_connections()))

    def _abandoned_connections(self):
        """Also those that no worker has accepted yet."""
        for each in psutil.net_connections("tcp4"):
            if each.laddr.port == self.port and each.status == psutil.CONN_CLOSE_WAIT:
                yield each

    def _ready(self):
        assert self.process.poll() is None, self.output
        try:
            with urllib.request.urlopen(f"{self.url}/healthz", timeout=30) as reply:
                return reply.status == 200
        except OSError:
            return False
