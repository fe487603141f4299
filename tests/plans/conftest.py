import pytest

from stardust_mcp.access.scope import Level
from tests.plans.site import Site
from tests.releases.conftest import open_shop  # noqa: F401
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def site(db, tmp_path, add_action):
    made = Site(tmp_path, add_action=add_action)
    yield made
    made.open_gate()


@pytest.fixture
def agent(db):
    return Agent(rows.project(), level="operate", name="on-call", rate=0)


@pytest.fixture
def held_agent(db):
    """Each of its changes needs an approval."""
    return Agent(rows.project(), level="operate", name="held", approval=Level.OPERATE, rate=0)
