from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.audit import chain, writer
from stardust_mcp.audit.models import Anchor, Entry
from stardust_mcp.audit.record import FIELDS, Record
from stardust_mcp.core.actor import SYSTEM
from tests.support.programs import eventually


def days_ago(days):
    return timezone.now() - timedelta(days=days)


@pytest.fixture
def entries(db):
    """Five sealed rows, from five days ago to yesterday."""
    for age in range(5, 0, -1):
        writer.store(Record(time=days_ago(age), action=f"day-{age}", outcome="ok"))
    chain.seal()
    return list(Entry.objects.order_by("pk"))


def only(entry):
    return Entry.objects.filter(pk=entry.pk)


def test_the_worker_seals_finished_rows(worker):
    writer.store(Record(outcome="ok"))
    eventually(lambda: chain.verify().sealed == 1)


@pytest.mark.parametrize("field", FIELDS)
def test_a_change_to_any_field_names_the_row(entries, field):
    kind = Entry._meta.get_field(field).get_internal_type()
    other = {"DateTimeField": days_ago(9), "BooleanField": True}.get(kind, 7 if "Integer" in kind else "other")
    only(entries[2]).update(**{field: other})
    with pytest.raises(chain.Broken, match=f"Row {entries[2].pk} was changed"):
        chain.verify()


@pytest.mark.parametrize("index", [0, 2])
def test_a_removed_row_is_named_by_its_neighbours(entries, index):
    only(entries[index]).delete()
    with pytest.raises(chain.Broken, match=f"removed: link {index + 1}, between .* and row {entries[index + 1].pk}"):
        chain.verify()


def test_closing_the_gap_does_not_hide_a_removal(entries):
    only(entries[3]).delete()
    only(entries[4]).update(sequence=4)
    with pytest.raises(chain.Broken, match=f"Row {entries[4].pk} was inserted or moved"):
        chain.verify()


@pytest.mark.parametrize("sequence", [None, 6])
def test_an_inserted_row_is_named_whether_sealed_or_not(entries, sequence):
    forged = entries[0]
    forged.pk, forged.ref, forged.sequence = None, "forged", sequence
    forged.save()
    chain.seal()
    with pytest.raises(chain.Broken, match=f"Row {forged.pk} was changed or inserted"):
        chain.verify()


def test_a_cut_tail_shows_only_against_a_kept_head(entries):
    head = chain.verify().head
    only(entries[4]).delete()
    assert chain.verify().sealed == 4
    with pytest.raises(chain.Broken, match="tail was cut"):
        chain.verify(chain.Link.parse(str(head)))
    writer.store(Record(outcome="ok"))
    chain.seal()
    with pytest.raises(chain.Broken, match="rewritten"):
        chain.verify(head)


def test_pruning_keeps_the_chain_verifiable(entries):
    head = chain.verify().head
    assert chain.prune(SYSTEM, days_ago(2.5)) == 3
    chain.seal()
    assert chain.verify(head).sealed == 3
    assert [entry.action for entry in Entry.objects.order_by("pk")] == ["day-2", "day-1", "audit_prune"]


def test_a_removal_cannot_pass_for_pruning(entries):
    chain.prune(SYSTEM, days_ago(4.5))
    only(entries[1]).delete()
    Anchor.objects.update(sequence=2, seal=entries[1].seal)
    with pytest.raises(chain.Broken, match="mark that pruning left"):
        chain.verify()


def test_pruning_does_not_bury_a_broken_part(entries):
    only(entries[0]).update(action="other")
    with pytest.raises(chain.Broken):
        chain.prune(SYSTEM, days_ago(2.5))
    assert Entry.objects.count() == 5


def test_an_open_row_is_sealed_only_when_overdue_and_a_late_outcome_gets_its_own(db):
    awaited, overdue = Record(open_until=days_ago(-1)), Record(open_until=days_ago(1))
    for record in (awaited, overdue):
        writer.store(record)
    chain.seal()
    assert Entry.objects.exclude(sequence=None).get().ref == overdue.ref

    for record in (awaited, overdue):
        writer.store(replace(record, outcome="ok", open_until=None))
    chain.seal()
    assert [entry.outcome for entry in Entry.objects.order_by("pk")] == ["ok", "unknown", "ok"]
    assert chain.verify().sealed == 3
