"""A real Prometheus on loopback."""

import subprocess
import urllib.request
from pathlib import Path

from stardust_mcp.monitor.models import MetricSource
from tests.support import rows
from tests.support.programs import eventually, free_port, require


class Prometheus:
    """`history` is what it holds from the start: {'node_load1{instance="web-1"}': [(unix time, value), …]}."""

    def __init__(self, folder, history=None, flags=(), config="scrape_configs: []"):
        self._folder, self._address = Path(folder), f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._log = self._folder / "prometheus.log"
        if history:
            self._backfill(history)
        (self._folder / "prometheus.yml").write_text(config)
        argv = [
            require("prometheus"),
            f"--config.file={self._folder}/prometheus.yml",
            f"--storage.tsdb.path={self._folder}/data",
            f"--web.listen-address={self._address}",
            *flags,
        ]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(argv, env={}, stdout=log, stderr=log)

    def source(self, name="prometheus", **fields):
        """Its row, by default in the project `shop`."""
        project = fields.get("project") or rows.project()
        return MetricSource.objects.create(name=name, **{"project": project, "url": self.url, **fields})

    def _backfill(self, history):
        lines = [f"{series} {value} {int(time)}\n" for series, points in history.items() for time, value in points]
        (self._folder / "history.txt").write_text("".join(lines) + "# EOF\n")
        argv = [require("promtool"), "tsdb", "create-blocks-from", "openmetrics", "history.txt", "data"]
        subprocess.run(argv, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def _ready(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            with urllib.request.urlopen(f"{self.url}/-/ready", timeout=30):
                return True
        except OSError:
            return False

    def __enter__(self):
        try:
            eventually(self._ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
