"""`audit export --after` and `--follow`."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
from django.conf import settings
from django.db import OperationalError, connection, transaction
from django.utils import timezone

from stardust_mcp.audit import chain, feed, writer
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.record import Record
from stardust_mcp.core import secret_keys
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.protocol.failures import Failed
from tests.support.machine import Machine
from tests.support.programs import eventually
from tests.support.server import ROOT, environment


def write(action, **fields):
    record = Record(**{"action": action, "outcome": "ok"} | fields)
    writer.store(record)
    return record


def begin(action, seconds=600):
    return write(action, outcome="unknown", open_until=timezone.now() + timedelta(seconds=seconds))


def end(record):
    writer.store(replace(record, outcome="ok", open_until=None))


def id_of(record):
    return Entry.objects.get(ref=record.ref).pk


def actions(entries):
    return [entry.action for entry in entries]


@pytest.fixture
def ship(run):
    """A shipper that keeps only the id of the last line."""

    def ship(*flags):
        ran = run("audit", "export", "--after", ship.last, *flags)
        assert (ran.code, ran.err) == (0, "")
        rows = [json.loads(line) for line in ran.out.splitlines()]
        ship.last = rows[-1]["id"] if rows else ship.last
        return [(row["action"], row["outcome"]) for row in rows]

    ship.last = 0
    return ship


def test_a_call_comes_once_it_has_finished_and_holds_up_no_later_one(ship):
    slow = begin("slow")
    write("quick")
    assert ship() == [("quick", "ok")]

    end(slow)
    assert ship() == [("slow", "ok")]
    assert ship() == []
    write("next")
    assert ship() == [("next", "ok")]


def test_a_call_past_its_deadline_comes_as_unknown_and_its_late_outcome_as_a_further_row(ship):
    lost = begin("lost", seconds=-1)
    assert ship() == [("lost", "unknown")]
    end(lost)
    assert ship() == [("lost", "ok")]


def test_filters_and_csv_apply_across_batches(ship, run, monkeypatch):
    monkeypatch.setattr(feed, "BATCH", 2)
    for outcome in ("failed", "ok", "ok", "ok", "ok", "failed", "ok"):
        write("call", outcome=outcome)

    assert ship("--outcome", "failed") == [("call", "failed")] * 2
    assert len(run("audit", "export", "--after", ship.last, "--format", "csv").out.splitlines()) == 2


def test_a_pruned_row_is_resumed_after_only_if_nothing_later_went_with_it(ship, run):
    first, _ = id_of(write("first")), write("second")
    ship()
    chain.prune(SYSTEM, timezone.now())

    assert ship() == [("audit_prune", "ok")]
    refused = run("audit", "export", "--after", first)
    assert (refused.code, refused.out, "links up to 2 are gone" in refused.err) == (1, "", True)
    ship.last = 0
    assert ship() == [("audit_prune", "ok")]


def test_a_reader_that_a_pruning_overtakes_says_so_and_goes_on(db):
    warnings = []
    reader = feed.Feed(Entry.objects.all(), 0, warnings.append)
    write("first"), write("second")
    chain.prune(SYSTEM, timezone.now())

    assert actions(reader.catch_up()) == ["audit_prune"]
    assert warnings == ["2 rows among links 1 to 3 were pruned or removed before their export."]


def test_a_removed_row_fails_the_export_after_the_others_are_printed(run):
    _, removed, _ = map(write, "abc")
    chain.seal()
    Entry.objects.filter(ref=removed.ref).delete()

    ran = run("audit", "export", "--after", 0)

    assert (ran.code, len(ran.out.splitlines()), "incomplete" in ran.err) == (1, 2, True)


@pytest.mark.parametrize("written_since", [0, 3])
def test_a_database_that_went_back_is_noticed(db, written_since):
    _, last = map(write, "ab")
    reader = feed.Feed(Entry.objects.all(), 0, pytest.fail)
    list(reader.catch_up())
    Entry.objects.filter(ref=last.ref).delete()
    for _ in range(written_since):
        write("other")

    with pytest.raises(Failed, match="went back"):
        list(reader.catch_up())


def test_bad_places_are_refused(run):
    unfinished = id_of(begin("running"))
    for flags, cause in [
        (["--after", unfinished], "is unfinished"),
        (["--after", unfinished + 1], "has no row"),
        (["--after", 10**30], "has no row"),
        (["--after", "-1"], "the id of a row"),
        (["--after", ""], "the id of a row"),
        (["--follow", "--until", "1h"], "--until"),
    ]:
        ran = run("audit", "export", *flags)
        assert (ran.code > 0, ran.out, cause in ran.err) == (True, "", True), ran.err


def test_a_shipper_with_a_wrong_key_seals_nothing(ship, monkeypatch):
    write("sealed")
    chain.seal()
    write("waiting")
    with monkeypatch.context() as patch:
        patch.setattr(settings, "SECRET_KEY", "another key")
        secret_keys.reload()
        shipped = ship()
    secret_keys.reload()

    assert (shipped, ship(), chain.verify().sealed) == ([("sealed", "ok")], [("waiting", "ok")], 2)


def test_an_outage_between_any_two_queries_repeats_and_skips_nothing(db, monkeypatch):
    monkeypatch.setattr(feed, "BATCH", 2)
    monkeypatch.setattr(feed, "POLL_SECONDS", 0)
    list(map(write, "abcde"))
    chain.seal()
    for fatal in range(12):
        countdown, stop, read = iter(range(fatal, -1000, -1)), threading.Event(), []
        reader = feed.Feed(Entry.objects.all(), 0, lambda _: None)

        def fail_once(execute, *arguments, countdown=countdown):
            if next(countdown) == 0:
                raise OperationalError("gone")
            return execute(*arguments)

        with connection.execute_wrapper(fail_once):
            for entry in reader.follow(stop):
                read.append(entry.action)
                if entry.action == "e":
                    stop.set()
        assert read == list("abcde")


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
def test_concurrent_writers_and_sealers_lose_and_repeat_nothing(ship):
    def keep_writing(name):
        for number in range(25):
            with transaction.atomic():
                write(f"{name}-{number}")
                connection.cursor().execute("SELECT pg_sleep(random() / 50)")
            chain.seal()
        connection.close()

    shipped = []
    with ThreadPoolExecutor() as threads:
        writers = [threads.submit(keep_writing, name) for name in "abc"]
        while not all(each.done() for each in writers):
            shipped += ship()
    shipped += ship()

    assert sorted(shipped) == sorted((f"{name}-{number}", "ok") for name in "abc" for number in range(25))


WRITER = """
import sys
from django.db import connection, transaction
from stardust_mcp.audit import writer
from stardust_mcp.audit.record import Record
from threading import Thread

def write(action):
    writer.store(Record(action=action, outcome="ok"))

with transaction.atomic():
    write("first id")
    other = Thread(target=write, args=["first commit"])
    other.start()
    other.join()
    sys.stdin.read()
"""


@contextmanager
def started(machine, *arguments, **streams):
    argv = [sys.executable, ROOT / "manage.py", *arguments]
    variables = environment(**machine.variables, PYTHONUNBUFFERED="")
    with subprocess.Popen(argv, env=variables, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_follow_outlasts_commits_out_of_order_and_a_restart_of_postgresql(own_postgres, tmp_path):
    log = tmp_path / "stderr"
    with ExitStack() as stack:
        here = Machine(tmp_path / "home", DATABASE_URL=own_postgres.url, STARDUST_DATABASE_TIMEOUT=2)
        streams = {"stdout": subprocess.PIPE, "stderr": stack.enter_context(log.open("w"))}
        follower = stack.enter_context(started(here, "audit", "export", "--follow", **streams))

        def next_row():
            row = json.loads(follower.stdout.readline())
            return row["id"], row["action"]

        with started(here, "shell", "--command", WRITER, stdin=subprocess.PIPE) as writing:
            assert next_row() == (2, "first commit")
            writing.communicate()
        assert next_row() == (1, "first id")

        own_postgres.stop()
        eventually(lambda: "Waiting for the database" in log.read_text())
        own_postgres.start()
        here.run("mcp", "enable")
        last = next_row()
        follower.terminate()

        assert (follower.stdout.read(), follower.wait()) == ("", 0)
        with psycopg.connect(own_postgres.url) as database:
            assert database.execute("SELECT id, action FROM audit_entry WHERE id > 2").fetchall() == [last]
        resumed = here.run("audit", "export", "--after", "2").splitlines()
        assert [json.loads(line)["id"] for line in resumed] == [1, last[0]]
