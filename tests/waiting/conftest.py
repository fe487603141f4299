import os

import pytest

from tests.catalog.conftest import app, program  # noqa: F401
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually
from tests.support.server import Server
from tests.waiting.callers import HOUSE, Callers

LIMITS = {"STARDUST_THREADS": 12, "STARDUST_MAX_PARKED": 100, "STARDUST_STREAM_AFTER": 1}


@pytest.fixture(scope="package")
def small_server(django_db_setup):
    """8 calls may hold a thread, 4 of them one token's. 100 may be parked, 50 of them one caller's."""
    with Server("--no-worker", "--workers", "1", **HOUSE, **LIMITS) as server:
        yield server


@pytest.fixture
def callers(small_server, db):
    logged = len(small_server.output)
    with Callers(small_server, Agent(rate=0).secret) as callers:
        yield callers
    eventually(lambda: callers.count("open") == 0)
    small_server.settle()
    assert "ERROR" not in small_server.output[logged:]


@pytest.fixture
def node(db):
    return rows.local_node()


@pytest.fixture
def agent(node):
    return Agent.with_everything(rate=0)


@pytest.fixture
def another_machine(db, settings, tmp_path):
    """The variables of a server with the tests' database, and a home of its own."""
    database = os.environ["DATABASE_URL"] or f"sqlite:///{settings.DATABASES['default']['NAME']}"
    shared = {"STARDUST_SECRET_KEY": settings.SECRET_KEY, "DATABASE_URL": database}
    return {"STARDUST_HOME": tmp_path / "home", **shared, **HOUSE}
