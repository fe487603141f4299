import pytest

from stardust_mcp.catalog.models import App
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def app(db):
    return App.objects.create(name="checkout", project=rows.project("shop"))


@pytest.fixture
def operator(app):
    return Agent(app.project, level="operate", name="on-call", rate=0)
