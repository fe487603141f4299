import time
from types import SimpleNamespace

import pytest
from django.db import connection, transaction

from stardust_mcp.audit import chain, writer
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.record import Record
from stardust_mcp.core import queries


@pytest.fixture
def pauses_after(db, monkeypatch):
    def pauses(seconds_of_writing):
        taken = []
        monkeypatch.setattr(
            queries, "time", SimpleNamespace(monotonic=iter([0, seconds_of_writing]).__next__, sleep=taken.append)
        )
        with queries.pause_after_write():
            assert taken == []
        return taken

    return pauses


@pytest.mark.parametrize(("write", "pause"), [(0.01, 0.02), (5, 0.1)])
def test_a_series_of_writes_leaves_gaps_for_other_writers_on_sqlite_alone(pauses_after, write, pause):
    assert pauses_after(write) == ([pause] if connection.vendor == "sqlite" else [])


def test_no_pause_is_taken_while_a_transaction_holds_the_lock(pauses_after):
    with transaction.atomic():
        assert pauses_after(0.01) == []


@pytest.mark.parametrize(
    "in_batches_of_two", [chain.seal, lambda: queries.delete_in_batches(Entry.objects.all(), 2)], ids=["seal", "purge"]
)
def test_a_seal_and_a_purge_pause_after_each_batch(db, monkeypatch, in_batches_of_two):
    for _ in range(5):
        writer.store(Record(outcome="ok"))
    pauses = []
    monkeypatch.setattr(queries, "time", SimpleNamespace(monotonic=time.monotonic, sleep=pauses.append))
    monkeypatch.setattr(chain, "BATCH", 2)

    in_batches_of_two()

    assert not Entry.objects.filter(sequence=None).exists()
    assert len(pauses) == (3 if connection.vendor == "sqlite" else 0)
