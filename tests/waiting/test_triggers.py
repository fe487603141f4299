"""The database's triggers are there after whatever rebuilds its tables."""

import pytest
from django.core.management import call_command
from django.db import connection

from stardust_mcp.core.cli import migrate_if_needed
from stardust_mcp.core.wakeups import triggers
from tests.support.load import post
from tests.support.machine import Machine
from tests.waiting.callers import HOUSE, Callers, publish, reply_to


def assert_config_wakes(callers, agent, app, program):
    poll = callers.park_config_poll(program)
    publish(agent, app)
    assert reply_to(poll)[0] == 200


def test_a_start_puts_back_what_a_killed_migration_dropped(callers, agent, app, program):
    triggers.drop()
    migrate_if_needed()
    assert_config_wakes(callers, agent, app, program)


@pytest.mark.slow
def test_they_survive_migrating(callers, agent, app, program):
    call_command("migrate", "sessions", "zero", verbosity=0)
    call_command("migrate", verbosity=0)
    assert_config_wakes(callers, agent, app, program)


@pytest.fixture
def empty_database(db, settings):
    """Its URL. It is of the tests' own kind."""
    if connection.vendor == "sqlite":
        yield ""
        return
    with connection.cursor() as cursor:
        cursor.execute("CREATE DATABASE restored")
        yield f"postgres://stardust@127.0.0.1:{settings.TEST_POSTGRES_PORT}/restored"
        cursor.execute("DROP DATABASE restored WITH (FORCE)")


@pytest.mark.slow
def test_they_survive_a_restore(run, empty_database, agent, app, program, tmp_path):
    assert run("backup", tmp_path / "backup.zip").code == 0
    new = Machine(tmp_path / "home", DATABASE_URL=empty_database, **HOUSE)
    new.run("restore", tmp_path / "backup.zip")
    with new.serve("--no-worker", "--workers", "1") as server, Callers(server, agent.secret) as callers:
        poll = callers.park_config_poll(program)
        post(server, agent.secret, "config_set", app_id=app.pk, configs={"A": "b"}, publish=True)
        assert reply_to(poll)[1]["configs"] == {"A": "b"}
    assert "woken late" not in server.output
