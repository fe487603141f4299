import io
import os
from dataclasses import dataclass

import pytest
from django.core.management import call_command

from tests.support import rows, stand_ins
from tests.support.sshd import Sshd


@pytest.fixture(scope="package")
def box(tmp_path_factory, _engine):
    """An sshd whose sessions see the tests' Docker engine, and the programs in `box.programs`."""
    folder = tmp_path_factory.mktemp("box")
    with Sshd(folder, env={"PATH": f"{folder}/bin:{os.environ['PATH']}", "DOCKER_HOST": _engine.host}) as sshd:
        sshd.programs = folder / "bin"
        _hide_systemctl(sshd)
        yield sshd


@pytest.fixture
def units(box, systemd):
    """On `box`, the unit `web` runs and `mail` has failed."""
    systemd.add_running("web")
    systemd.add_failed("mail")
    systemd.install(box.programs)
    yield
    _hide_systemctl(box)


def _hide_systemctl(box):
    stand_ins.install(box.programs, "systemctl", "exit 1")  # so that no test reaches this machine's own


@pytest.fixture
def logs(tmp_path):
    """The node's one readable folder."""
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def node(db, box, logs):
    return rows.ssh_node(box, readable_paths=[str(logs)], tags=["web"])


@dataclass
class Ran:
    code: int
    stdout: str
    stderr: str


@pytest.fixture
def node_command(db, monkeypatch):
    """`stardust-mcp node …` in this process. With `typed`, at a terminal."""

    def run(*arguments, typed=None):
        stdin, stdout, stderr, code = io.StringIO(typed), io.StringIO(), io.StringIO(), 0
        stdin.isatty = lambda: typed is not None
        monkeypatch.setattr("sys.stdin", stdin)
        try:
            call_command("node", *map(str, arguments), stdout=stdout, stderr=stderr)
        except SystemExit as ending:
            code = ending.code
        return Ran(code, stdout.getvalue(), stderr.getvalue())

    return run
