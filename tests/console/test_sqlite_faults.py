import json
import sqlite3
from contextlib import closing

import pytest
from django.db import connection

from stardust_mcp.audit import chain, spool, writer
from stardust_mcp.audit.models import Entry
from tests.support import rows
from tests.support.agent import Agent
from tests.support.load import post
from tests.support.programs import eventually


@pytest.mark.slow
def test_while_the_file_is_locked_reads_go_on_changes_are_refused_and_all_is_audited(machine):
    here = machine(STARDUST_DATABASE_TIMEOUT=1)
    here.apply(nodes=[{"name": "local", "kind": "local"}])
    secret = here.issue()
    with here.serve("--no-worker") as server, closing(sqlite3.connect(here.home / "stardust.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert post(server, secret, "node_search", keyword="")[1]["total"] == 1
        refused = post(server, secret, "node_send_command", node_id="local", command="id", timeout=0)[1]
        assert "database failed" in refused["error"]["message"]
        findings = {each["check"]: each["detail"] for each in json.loads(here.attempt("doctor", "--json").stdout)}
        assert (findings["database"], findings["spool"][:15]) == ("database is locked", "3 audit records")
        other.rollback()

        eventually(lambda: not list(here.home.glob("audit-spool/*")))
        outcomes = other.execute("SELECT action, outcome FROM audit_entry WHERE kind = 'call' ORDER BY time").fetchall()
        assert outcomes == [("node_search", "ok"), ("node_send_command", "failed")]
        assert post(server, secret, "node_send_command", node_id="local", command="id", timeout=0)[1]["command_id"] == 1


def test_while_the_file_is_full_calls_go_on_and_their_records_wait(db, own_spool):
    if connection.vendor != "sqlite":
        pytest.skip("the tests' database is not SQLite")
    agent = Agent(rows.local_node())
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA max_page_count = 1")  # which SQLite raises to the present size
        try:
            for _ in range(20):
                assert agent.tool("search_resources", keyword="x" * 200)["total"] == 0
            assert spool.waiting()
        finally:
            cursor.execute("PRAGMA max_page_count = 1000000000")
    writer.replay_spool()
    assert Entry.objects.filter(kind="call").count() == 20
    assert chain.verify().unsealed == Entry.objects.count()
