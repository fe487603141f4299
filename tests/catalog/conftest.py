import pytest

from tests.catalog.apps import Program
from tests.support import rows


@pytest.fixture
def app(db):
    return rows.app()


@pytest.fixture
def program(app):
    return Program(app)
