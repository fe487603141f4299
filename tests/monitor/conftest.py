import time

import pytest

from tests.monitor.spans import Sender
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def app(db):
    return rows.app()


@pytest.fixture
def sender(app):
    return Sender(app)


@pytest.fixture
def agent(app):
    return Agent(app.project)


@pytest.fixture
def midnight():
    """The start of yesterday, UTC, in seconds since 1970: tests that count from it never straddle a period."""
    return (time.time() // 86400 - 1) * 86400
