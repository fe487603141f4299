import pytest

from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def web(db):
    """Three nodes on this machine, tagged web."""
    return [rows.local_node(f"web-{number}", tags=["web"]) for number in (1, 2, 3)]


@pytest.fixture
def agent(db):
    return Agent(rows.project(), level="operate", name="on-call")


@pytest.fixture
def journal(tmp_path):
    """A file to which a test's scripts add a line each time that they run."""
    path = tmp_path / "journal"
    path.touch()
    return path
