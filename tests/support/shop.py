"""A small web app in a real git repository, and a deploy set that ships it."""

import json
import os
import shlex
import signal
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from stardust_mcp.releases.models import DeploySet, Install
from tests.support import rows
from tests.support.programs import free_port, require

SERVER = """\
import json, os, socket
from pathlib import Path

port, edition = os.environ["PORT"], Path("edition").read_text()
sick = port in Path("sick-ports").read_text().split() or "SICK" in os.environ
listener = socket.create_server(("127.0.0.1", int(port)))
print(f"edition {edition} listens", os.environ.get("DB_PASSWORD", ""), flush=True)
status = "200 OK"
while status == "200 OK":  # a sick one ends after its first health check, so that no test waits for a time-out
    client, _ = listener.accept()
    with client, client.makefile("rb") as request:
        lines = list(iter(lambda: request.readline().strip(), b""))
        status = "503 Sick" if sick and lines and b"/health" in lines[0] else "200 OK"
        body = json.dumps({"edition": edition, "pid": os.getpid(), "environment": dict(os.environ)})
        try:
            client.sendall(f"HTTP/1.0 {status}\\r\\nContent-Length: {len(body)}\\r\\n\\r\\n{body}".encode())
        except OSError:
            pass
"""


class Shop:
    """`with Shop(tmp_path, nodes) as shop`: the app and deploy set `checkout`, with a target on each node.

    Edition "one" is committed. Leaving the block kills what the set left running.
    """

    def __init__(self, folder, nodes, **deploy_fields):
        self.folder = Path(folder)
        self.repository = self.folder / "repository"
        self.repository.mkdir(parents=True)
        self.git("init", "--initial-branch=main")
        (self.repository / "server.py").write_text(SERVER)
        self.commit("one")
        self.app = rows.app(project=nodes[0].project)
        fields = {
            "repository": str(self.repository),
            "build_node": nodes[0],
            "start_command": f"{shlex.quote(sys.executable)} -S server.py",
            "health_check": "http://127.0.0.1:{port}/health",
            "service": "checkout-api",
        }
        self.deploy = DeploySet.objects.create(name="checkout", app=self.app, **fields | deploy_fields)
        self.installs = [
            Install.objects.create(
                deploy=self.deploy, node=node, port=free_port(), directory=str(self.folder / node.name)
            )
            for node in nodes
        ]

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
        argv = [require("git"), *identity, *arguments]
        return subprocess.run(argv, cwd=self.repository, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, edition, sick_on=()):
        """Commits an edition whose health check fails on the given installs, and returns the commit's id."""
        (self.repository / "edition").write_text(edition)
        (self.repository / "sick-ports").write_text(" ".join(str(install.port) for install in sick_on))
        self.git("add", "--all")
        self.git("commit", "--message", f"Edition {edition}")
        return self.git("rev-parse", "HEAD")

    def configure(self, **fields):
        for name, value in fields.items():
            setattr(self.deploy, name, value)
        self.deploy.save()

    def ship(self, agent, **params):
        """Builds the last commit and rolls it out. Needs the `worker` fixture."""
        built = agent.invoke("deploy_compile", deploy_id=self.deploy.pk, timeout=120)
        assert built["status"] == "succeeded", built
        return agent.invoke("deploy_rollout", **{"deploy_id": self.deploy.pk, "timeout": 120} | params)

    def answers(self):
        """What each install says over HTTP: its `edition`, `pid` and `environment`. None where nothing listens."""
        return [_fetch(install.port) for install in self.installs]

    def editions(self):
        return [answer and answer["edition"] for answer in self.answers()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        names = "**/.supervisor", "**/.leader"
        for file in (file for name in names for each in self.installs for file in Path(each.directory).glob(name)):
            with suppress(OSError, ValueError, IndexError):
                leader = int(file.read_text().split()[0])
                if Path(f"/proc/{leader}/cwd").resolve().is_relative_to(self.folder.resolve()):
                    os.killpg(leader, signal.SIGKILL)


def _fetch(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/", timeout=30) as reply:
            return json.load(reply)
    except OSError:
        return None
