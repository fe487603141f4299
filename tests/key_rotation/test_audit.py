"""The audit after a rotation, also when rows are signed with the former key."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.audit import chain, spool, writer
from stardust_mcp.audit.models import Anchor, Entry
from stardust_mcp.audit.record import Record, sign, signature_of
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.models import RetiredKey
from stardust_mcp.core.secret_keys import Key

FIRST = Key("first")


@pytest.fixture
def head(use_keys):
    for number in range(4):
        writer.store(Record(action=f"call_{number}", time=timezone.now() - timedelta(days=9 - number)))
    chain.seal()
    return chain.verify().head


def test_it_verifies_from_its_first_row_to_a_kept_head_with_what_was_open_or_spooled(head, rotate):
    running = Record(action="running", open_until=timezone.now() + timedelta(hours=1))
    writer.store(running)
    spool.add(Record(action="spooled"))

    rotate()
    rotate("third")

    assert chain.verify(head).unsealed == 1
    running.open_until = None
    writer.store(running)
    chain.seal()
    assert chain.verify(head).sealed == 8
    assert Entry.objects.filter(action__in=["running", "spooled", "secret_key_rotate"]).count() == 4


def test_pruning_works_before_and_after(head, rotate):
    assert chain.prune(SYSTEM, timezone.now() - timedelta(days=8.5)) == 1
    rotate()
    assert chain.verify(head).sealed == 5
    assert chain.prune(SYSTEM, timezone.now() - timedelta(days=7.5)) == 1
    chain.seal()
    assert chain.verify(head).sealed == 5


def add_row(**fields):
    entry = Entry.objects.get(action="call_3")
    entry.pk, entry.ref, entry.sequence = None, "added", None
    vars(entry).update(fields)
    entry.signature = signature_of(entry, FIRST)
    entry.save()


def add_linked_row():
    add_row()
    chain.seal()


def add_row_before_the_start():
    chain.prune(SYSTEM, timezone.now() - timedelta(days=8.5))
    add_row(sequence=1)


def rewrite_the_earlier_rows():
    link = chain.Link()
    for entry in Entry.objects.filter(action__startswith="call").order_by("sequence"):
        entry.actor_name = "another"
        entry.signature = signature_of(entry, FIRST)
        link = link.then(entry.pk, entry.signature, FIRST)
        entry.seal = link.seal
        entry.save()
    return link


def rewrite_and_cut_the_rest():
    rewrite_the_earlier_rows()
    Entry.objects.exclude(action__startswith="call").delete()


def cut_below_the_rotation():
    Entry.objects.filter(sequence__gte=4).delete()


def move_the_start():
    seal = Entry.objects.get(sequence=2).seal
    Entry.objects.filter(sequence__lte=2).delete()
    Anchor.objects.create(sequence=2, seal=seal, signature=sign("anchor", 2, seal, key=FIRST))


def move_the_former_keys_limit():
    Entry.objects.exclude(action__startswith="call").delete()
    record = {"secret": FIRST.secret, "last_link": str(rewrite_the_earlier_rows())}
    RetiredKey.objects.update(record=FIRST.fernet.encrypt(json.dumps(record).encode()).decode())


@pytest.mark.parametrize(
    "change",
    [
        *(add_row, add_linked_row, add_row_before_the_start, rewrite_the_earlier_rows, rewrite_and_cut_the_rest),
        *(cut_below_the_rotation, move_the_start, move_the_former_keys_limit),
    ],
)
def test_what_the_former_key_signs_afterwards_is_noticed(head, rotate, use_keys, run, change):
    rotate()
    chain.verify(head)

    change()

    with pytest.raises(chain.Broken):
        chain.verify()
    use_keys("second", "first")  # nor does a repeated run accept it
    run("secret-key", "rotate")
    with pytest.raises(chain.Broken):
        chain.verify()
