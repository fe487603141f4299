import pytest

from tests.configs.writers import Writer
from tests.support import rows


@pytest.fixture
def app(db):
    return rows.app()


@pytest.fixture
def writer(app):
    return Writer(app)
