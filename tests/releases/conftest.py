from contextlib import ExitStack

import pytest

from stardust_mcp.releases.execution import install_steps
from tests.support import rows
from tests.support.agent import Agent
from tests.support.shop import Shop


@pytest.fixture
def open_shop(db, tmp_path, monkeypatch):
    """`open_shop(2)` has two targets on this machine; `open_shop(nodes)` has these."""
    monkeypatch.setattr(install_steps, "SETTLE_SECONDS", 0)
    with ExitStack() as stack:

        def open_with(nodes=1, **fields):
            if isinstance(nodes, int):
                nodes = [rows.local_node(f"web-{number + 1}") for number in range(nodes)]
            return stack.enter_context(Shop(tmp_path / "the shop's", nodes, **fields))

        yield open_with


@pytest.fixture
def shop(open_shop):
    return open_shop()


@pytest.fixture
def agent(db):
    return Agent(rows.project(), level="operate", name="shipper")
