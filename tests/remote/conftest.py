import os
import re
from dataclasses import dataclass, replace

import pytest

from stardust_mcp.remote.connector import Connector, Options
from stardust_mcp.remote.target import Kind, Target
from stardust_mcp.remote.tools import PLATFORM_SPECS, SPECS, TargetState, run_tool
from tests.support import stand_ins
from tests.support.sshd import NO_SSH_CONFIG, Sshd

LOCAL = Target(id="here", name="here", kind=Kind.LOCAL)


@pytest.fixture(autouse=True)
def own_surroundings(tmp_path, monkeypatch):
    """A local target sees neither the machine's docker nor the user's home."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/docker.sock")
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="session")
def sshd(tmp_path_factory, _engine):
    folder = tmp_path_factory.mktemp("sshd")
    with Sshd(folder, env={"PATH": f"{folder}/bin:{os.environ['PATH']}", "DOCKER_HOST": _engine.host}) as server:
        yield server


@pytest.fixture
def programs(sshd, tmp_path):
    """An empty folder at the front of the PATH on `sshd`."""
    (tmp_path / "bin").mkdir()
    (sshd.folder / "bin").symlink_to(tmp_path / "bin")
    yield tmp_path / "bin"
    (sshd.folder / "bin").unlink()


@pytest.fixture(scope="session")
def busybox_sshd(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busybox")
    with Sshd(folder, env={"PATH": stand_ins.busybox(folder / "bin")}) as server:
        yield server


@pytest.fixture(scope="session")
def connector(tmp_path_factory):
    connector = Connector(Options(runtime_dir=tmp_path_factory.mktemp("run"), ssh_flags=NO_SSH_CONFIG))
    yield connector
    connector.close_masters()


@pytest.fixture
def masking(connector):
    """A connector that knows one secret, and private keys."""

    def redact(text):
        text = re.sub(r"-----BEGIN PRIVATE KEY-----.*?-----END PRIVATE KEY-----", "***", text, flags=re.DOTALL)
        return text.replace("hunter2-correct-horse", "***")

    return Connector(connector.options, redact=redact)


@pytest.fixture
def fresh(tmp_path):
    """Makes connectors that share no connection with other tests."""
    options = Options(runtime_dir=tmp_path / "run", ssh_flags=NO_SSH_CONFIG)
    yield lambda **changes: Connector(replace(options, **changes))
    Connector(options).close_masters()


@pytest.fixture
def box(sshd):
    return sshd.target()


@pytest.fixture(params=["gnu", "busybox"])
def userland(request):
    return request.getfixturevalue("sshd" if request.param == "gnu" else "busybox_sshd").target()


@pytest.fixture(params=["ssh", "busybox", "local"])
def anywhere(request):
    if request.param == "local":
        return LOCAL
    return request.getfixturevalue("sshd" if request.param == "ssh" else "busybox_sshd").target()


@dataclass
class ListedFleet:
    known: list[TargetState]
    config_errors: tuple[str, ...] = ()
    state_file: str | None = None
    panel_url: str | None = None
    refreshed: bool = False

    def targets(self):
        return [state.target for state in self.known]

    def states(self, targets, *, refresh):
        self.refreshed = refresh
        return [state for state in self.known if state.target in targets]


@pytest.fixture
def call(connector):
    """`call("files", target, operation=...)` goes the way of a client's call."""

    def call(tool, target, *, platform=False, via=connector, read_anywhere=False, **arguments):
        spec = (PLATFORM_SPECS if platform else SPECS)[f"remote_{tool}"]
        accepted = spec.parameters.accept({"target": target.name, **arguments})
        return run_tool(spec, accepted, ListedFleet([TargetState(target=target)]), via, read_anywhere=read_anywhere)

    return call
