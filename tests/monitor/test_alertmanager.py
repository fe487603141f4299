import json
import queue
import socket
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.monitor import api
from stardust_mcp.monitor.alarms import alertmanager
from stardust_mcp.monitor.models import Alarm
from tests.monitor.alertmanager import Alertmanager
from tests.monitor.spans import Sender
from tests.support import rows
from tests.support.listener import Listener
from tests.support.programs import eventually


def post(sender, body, **headers):
    return sender.post(json.dumps(body), "application/json", "/api/v1/alerts/alertmanager", **headers)


def group(*names, **fields):
    return {"alerts": [{"status": "firing", "labels": {"alertname": name}, **fields} for name in names]}


FIRING, RESOLVED = (group("Backlog", status=status) for status in ("firing", "resolved"))


@pytest.mark.slow
def test_a_real_alertmanagers_alert_is_one_alarm_that_repeats_and_recovers(server, sender, agent, tmp_path):
    alert = {
        "labels": {"alertname": "QueueBacklog", "instance": "web-1:9100"},
        "annotations": {"summary": "5,000 jobs are waiting", "last_line": "a\0b"},
        "startsAt": "2024-05-01T08:00:00Z",
    }
    with Alertmanager(tmp_path, server, sender.secret) as real:
        real.post(alert)
        eventually(Alarm.open().filter(times__gt=1).exists)
        real.post(alert | {"endsAt": timezone.now().isoformat()})
        eventually(lambda: not Alarm.open().exists())

    (alarm,) = agent.invoke("monitor_alarm_list", app_id=sender.app.pk, category="alertmanager")["records"]
    assert (alarm["name"], alarm["end_reason"]) == ("QueueBacklog on web-1:9100", "recovered")
    assert alarm["content"].startswith("summary: 5,000 jobs are waiting\n")
    assert Alarm.objects.get().start_time == datetime(2024, 5, 1, 8, tzinfo=UTC)


def test_the_reply_counts_what_fired_and_what_was_resolved(sender):
    replies = [post(sender, body).json() for body in (FIRING, FIRING, RESOLVED, RESOLVED)]

    assert [(reply["firing"], reply["resolved"]) for reply in replies] == [(1, 0), (1, 0), (0, 1), (0, 0)]
    assert Alarm.objects.values_list("status", "times").get() == ("Recovered", 2)


def test_one_odd_character_loses_no_alert(sender):
    assert post(sender, group("a", "b\0", "c\ud800")).json()["firing"] == 3


def test_one_app_cannot_resolve_the_alert_of_another(sender):
    post(sender, FIRING)

    post(Sender(rows.app("billing")), RESOLVED)

    assert Alarm.open().get().app == sender.app


def test_it_needs_a_secret(sender):
    assert post(sender, FIRING, Authorization="").status_code == 401
    assert not Alarm.objects.exists()


def test_an_alert_that_is_never_resolved_ends_after_a_day_of_silence(sender):
    post(sender, group("silent", "repeated"))
    Alarm.objects.update(update_time=timezone.now() - timedelta(hours=25))
    post(sender, group("repeated"))

    alertmanager.end_silent()

    assert Alarm.open().get().name == "repeated"
    assert Alarm.objects.get(name="silent").end_reason == "no_data"


def test_open_alerts_are_capped_but_known_ones_still_repeat(sender, monkeypatch):
    monkeypatch.setattr(alertmanager, "MAX_OPEN", 2)
    post(sender, group("a"))

    assert post(sender, group("b", "c", "d", "a")).json() == {"firing": 2, "resolved": 0, "ignored": 2}
    assert dict(Alarm.objects.values_list("name", "times")) == {"a": 2, "b": 1}


def test_secrets_are_masked_and_any_text_is_stored(sender):
    annotations = {"dsn": "postgres://shop:hunter2x@db", "\0\ud800": "x" * 10_000}

    assert post(sender, group("n" * 1000, annotations=annotations, startsAt="0001-01-01T00:00:00Z")).status_code == 200

    alarm = Alarm.objects.get()
    assert ("hunter2x" in alarm.content, len(alarm.name), alarm.start_time) == (False, 200, alarm.update_time)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ([], "dictionary"),
        (None, "No data"),
        ({}, "alerts"),
        ({"alerts": [None]}, "alerts"),
        ({"alerts": [{}] * (api.MAX_ALERTS + 1)}, "max_alerts"),
        (group("a", status="pending"), "status"),
        (group("a", status=["firing"]), "status"),
        (group("a", labels={"a": {}}), "labels"),
        (group("a", startsAt="0001-01-01T00:00:00+14:00"), "startsAt"),
        (group("a", startsAt=10**30), "startsAt"),
    ],
    ids=lambda value: ascii(value)[:60],
)
def test_a_bad_body_is_refused_with_its_cause(sender, body, cause):
    reply = post(sender, body)

    assert (reply.status_code, cause in reply.json()["detail"]) == (400, True), reply.content
    assert not Alarm.objects.exists()


def test_apprise_reaches_a_receiver_while_another_hangs(sender, worker):
    received = queue.Queue()
    with socket.create_server(("127.0.0.1", 0)) as hanging, Listener(received.put) as listener:
        dead = Receiver.objects.create(name="dead", url=f"json://127.0.0.1:{hanging.getsockname()[1]}/?rto=120")
        Receiver.objects.create(name="on-call", url=f"json://127.0.0.1:{listener.port}/")
        hanging.settimeout(60)

        post(sender, FIRING)
        with hanging.accept()[0]:
            post(sender, RESOLVED)
            raised, recovered = (json.loads(received.get(timeout=60).body) for _ in range(2))
            still_waiting = list(Notification.objects.filter(receiver=dead).values_list("attempts", flat=True))

    assert still_waiting == [0, 0]
    assert (raised["title"], recovered["title"]) == ("Alarm: Backlog", "Recovered: Backlog")
    assert raised["message"].endswith(Alarm.objects.get().get_absolute_url())
