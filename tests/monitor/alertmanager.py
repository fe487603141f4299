"""A real Alertmanager on loopback, without clustering, that has the manual's receiver."""

import json
import re
import subprocess
import urllib.request

from tests.support.programs import eventually, free_port, require
from tests.support.server import ROOT

_ROUTE = "route: {receiver: stardust, group_wait: 0s, group_interval: 1s, repeat_interval: 1s}\n"


class Alertmanager:
    def __init__(self, folder, server, secret):
        self._address, self._log = f"127.0.0.1:{free_port()}", folder / "alertmanager.log"
        receivers = re.search(r"^receivers:[^`]+", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)[0]
        receivers = re.sub(r"http://[^/]+", server.url, receivers).replace("sdapp_…", secret)
        (folder / "alertmanager.yml").write_text(_ROUTE + receivers)
        argv = [
            require("prometheus-alertmanager"),
            f"--config.file={folder}/alertmanager.yml",
            f"--storage.path={folder}/alertmanager",
            f"--web.listen-address={self._address}",
            "--cluster.listen-address=",
        ]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(argv, env={}, stdout=log, stderr=log)

    def post(self, *alerts):
        """As Prometheus does."""
        url, headers = f"http://{self._address}/api/v2/alerts", {"Content-Type": "application/json"}
        request = urllib.request.Request(url, json.dumps(alerts).encode(), headers)
        eventually(lambda: self._takes(request))

    def _takes(self, request):
        assert self._process.poll() is None, self._log.read_text()
        try:
            with urllib.request.urlopen(request, timeout=30):
                return True
        except urllib.error.URLError as error:
            if not isinstance(error.reason, ConnectionRefusedError):
                raise
            return False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        print(self._log.read_text())
