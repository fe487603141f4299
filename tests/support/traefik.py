"""A real Traefik on loopback that polls the platform."""

import http.client
import json
import subprocess
from dataclasses import dataclass

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.gateway import credentials
from stardust_mcp.gateway.traefik import PORT_HEADER, static_configuration
from tests.support.programs import eventually, free_port, require


@dataclass(frozen=True)
class Answer:
    status: int | None
    text: str = ""
    cookie: str = ""


class Traefik:
    """Several share a `secret`. One that `confirms` says where it can be asked what it has applied."""

    def __init__(self, folder, server, *, secret=None, confirms=True, poll="100ms", throttle="10ms"):
        folder.mkdir(exist_ok=True)
        self.secret = secret or credentials.issue(SYSTEM)
        self.port, self._log = free_port(), folder / "traefik.log"
        own = {
            "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
            "entryPoints": {"web": {"address": f"127.0.0.1:{self.port}"}},
        }
        offered = static_configuration(server.url, self.secret).replace(": 2s", f": {poll}")
        offered += f'\n      {PORT_HEADER}: "{self.port}"' if confirms else ""
        lines = [*(f"{key}: {json.dumps(value)}" for key, value in own.items()), offered]
        (folder / "traefik.yml").write_text("\n".join([*lines, f"  providersThrottleDuration: {throttle}"]))
        with self._log.open("w") as log:
            argv = [require("traefik"), f"--configFile={folder}/traefik.yml"]
            self._process = subprocess.Popen(argv, env={}, cwd=folder, stdout=log, stderr=log)

    def ask(self, path="/", host="shop.example", method="GET", **headers):
        """`host` goes into the Host header alone."""
        assert self._process.poll() is None, self._log.read_text()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path, headers={"Host": host, **headers})
            reply = connection.getresponse()
            return Answer(reply.status, reply.read().decode(), reply.getheader("Set-Cookie", "").partition(";")[0])
        except ConnectionError:
            return Answer(None)
        finally:
            connection.close()

    def wait_for(self, status, *request, **options):
        return eventually(lambda: (answer := self.ask(*request, **options)).status == status and answer)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(self._log.read_text())
