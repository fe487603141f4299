import pytest

from tests.support.machine import Machine


@pytest.fixture
def machine(tmp_path):
    return lambda name="home", **variables: Machine(tmp_path / name, **variables)
