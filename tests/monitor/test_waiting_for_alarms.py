import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.utils import timezone

from stardust_mcp.core import waiting
from stardust_mcp.monitor.alarms import lifecycle
from stardust_mcp.monitor.models import Alarm
from tests.support import rows
from tests.support.programs import eventually


def raise_alarm(app, name):
    finding = lifecycle.Finding(name, name, "", timezone.now(), app_id=app.pk)
    lifecycle.report(Alarm.Category.ALERTMANAGER, [finding])
    return Alarm.objects.get(name=name).pk


def names(result):
    return [record["name"] for record in result["records"]]


@pytest.fixture
def in_background(db):
    def closing(work, *arguments, **keywords):
        try:
            return work(*arguments, **keywords)
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool:
        yield lambda *arguments, **keywords: pool.submit(closing, *arguments, **keywords)


@pytest.fixture
def looked_again(monkeypatch):
    """Returns once a waiting call has looked afresh, and found nothing."""
    pauses, release = [], waiting.release_connection
    monkeypatch.setattr(waiting, "release_connection", lambda: pauses.append(release()))

    def wait():
        before = len(pauses)
        eventually(lambda: len(pauses) >= before + 2)

    return wait


def test_a_wait_ends_with_a_new_alarm_in_scope_that_matches(agent, app, in_background, looked_again):
    seen = raise_alarm(app, "disk old")
    waiter = in_background(agent.invoke, "monitor_alarm_list", after_id=seen, keyword="disk", timeout=60)
    looked_again()

    raise_alarm(app, "disk old")
    raise_alarm(app, "memory")
    raise_alarm(rows.app("ledger", project=rows.project("bank")), "disk theirs")
    looked_again()
    new = raise_alarm(app, "disk new")

    assert (names(waiter.result()), waiter.result()["last_id"]) == (["disk new"], new)


def test_a_wait_that_runs_out_keeps_the_cursor(agent, app):
    seen = raise_alarm(app, "old")
    raise_alarm(rows.app("ledger", project=rows.project("bank")), "theirs")

    result = agent.invoke("monitor_alarm_list", after_id=seen, timeout=1)

    assert (result["records"], result["last_id"], "No new alarm" in result["message"]) == ([], seen, True)


def test_following_last_id_misses_none_of_several_pages(agent, app):
    for name in "abc":
        raise_alarm(app, name)

    first = agent.invoke("monitor_alarm_list", after_id=0, page_size=2, timeout=60)
    second = agent.invoke("monitor_alarm_list", after_id=first["last_id"], page_size=2, timeout=60)

    assert (names(first), first["total"], names(second)) == (["a", "b"], 3, ["c"])
    plain = agent.invoke("monitor_alarm_list")
    assert (names(plain), list(plain)) == (["c", "b", "a"], ["total", "page", "page_size", "records"])


def test_only_a_call_that_may_wait_counts_against_the_cap(agent, app, settings, in_background, looked_again):
    settings.STARDUST_MAX_WAITING_PER_TOKEN = 1
    waiter = in_background(agent.invoke, "monitor_alarm_list", status="Alarming", timeout=60)
    looked_again()

    assert agent.refusal("monitor_alarm_list", after_id=0, timeout=60).kind == "busy"
    assert agent.invoke("monitor_alarm_list", after_id=0)["total"] == 0
    raise_alarm(app, "new")
    assert names(waiter.result()) == ["new"]


def test_a_later_id_is_not_seen_before_an_earlier_one(agent, app, in_background):
    later_is_stored = threading.Event()

    def raise_later():
        raise_alarm(app, "later")
        later_is_stored.set()

    with transaction.atomic():
        raise_alarm(app, "earlier")
        later = in_background(raise_later)
        assert not later_is_stored.wait(0.3)
    later.result()

    assert names(agent.invoke("monitor_alarm_list", after_id=0)) == ["earlier", "later"]
