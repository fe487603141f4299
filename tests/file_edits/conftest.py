import shutil
from contextlib import ExitStack

import pytest

from stardust_mcp.fleet.models import Node
from tests.file_edits.hosts import ETC, etc_of
from tests.support import rows
from tests.support.agent import Agent
from tests.support.sshd import Sshd

VALIDATE = 'while [ -e hold ]; do touch waiting; sleep 0.1; done; ! grep -H -e typo -f refused "$FILE" 2>/dev/null'
RELOAD = '{ grep -s workers "$FILE" || echo none; } >>reloads'


class Web:
    """Three nodes with the tag web. Each notes which `workers` line it had at every reload."""

    def __init__(self, servers):
        self.nodes = []
        for number, sshd in enumerate(servers, 1):
            for left in sshd.home.iterdir():
                shutil.rmtree(left) if left.is_dir() else left.unlink()
            rule = {"path": ETC, "validate": VALIDATE, "reload": RELOAD}
            node = rows.ssh_node(sshd, f"web-{number}", tags=["web"], writable_paths=[rule])
            node.sshd = sshd
            self.nodes.append(node)
            (sshd.home / "refused").touch()
        self.homes = [sshd.home for sshd in servers]
        self.files = [etc_of(node) / "app.conf" for node in self.nodes]
        for number, file in enumerate(self.files, 1):
            file.write_text(f"workers 2\npassword=hunter2-{number}\n")
        self.originals = self.contents()

    def contents(self):
        return [file.read_text() for file in self.files]

    def reloads(self):
        return [path.read_text().splitlines() if path.exists() else [] for path in (h / "reloads" for h in self.homes)]

    def update(self, **fields):
        Node.objects.update(**fields)


@pytest.fixture(scope="session")
def _servers(tmp_path_factory):
    with ExitStack() as stack:
        yield [stack.enter_context(Sshd(tmp_path_factory.mktemp("web"))) for _ in range(3)]


@pytest.fixture
def web(db, _servers):
    return Web(_servers)


@pytest.fixture
def agent(web):
    return Agent(rows.project(), level="operate", rate=0)
