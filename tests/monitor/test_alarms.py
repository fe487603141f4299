"""The conditions that the worker watches for."""

import os
import signal
import time
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from stardust_mcp.catalog.models import App
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.fleet.models import Health
from stardust_mcp.monitor import tasks
from stardust_mcp.monitor.alarms import lifecycle
from stardust_mcp.monitor.alarms.conditions import watch
from stardust_mcp.monitor.models import Alarm, Figure, Thresholds
from stardust_mcp.releases.models import DeploySet, Install
from tests.monitor.periodic import run_now
from tests.monitor.spans import span
from tests.support import rows
from tests.support.agent import Agent
from tests.support.shop import Shop
from tests.support.sshd import Sshd


@pytest.fixture
def node(db):
    return rows.local_node("web-1")


def states():
    return list(Alarm.objects.order_by("pk").values_list("status", "times"))


def reasons():
    return list(Alarm.objects.order_by("pk").values_list("end_reason", flat=True))


def probe_fails(node, failures):
    Health.objects.filter(node=node).update(
        status="offline", failures=failures, error="Connection refused.", probed_at=timezone.now()
    )


def probe_finds(node, percent):
    disks = [
        {"mount": mount, "fs": "/dev/vda", "usagePercent": used, "availableBytes": 2**30}
        for mount, used in (("/", percent), ("/data", 10), ("/odd", None))
    ]
    Health.objects.filter(node=node).update(status="online", last_active=timezone.now(), metrics={"disks": disks})
    watch()


def test_stopping_sshd_raises_an_alarm_which_recovers(tmp_path, worker):
    Thresholds.objects.create(pk=1, disk_percent=None)  # this machine's disks are not the subject

    def wait_for(**filters):
        def found():
            Health.objects.update(next_probe_at=timezone.now())
            return agent.invoke("monitor_alarm_list", **filters)["records"]

        return run_now("watch_for_alarms", until=found)

    with Sshd(tmp_path) as sshd:
        node = rows.ssh_node(sshd)
        agent = Agent(node, rate=0)
        run_now("watch_for_alarms", until=Health.objects.filter(status="online").exists)
        assert not Alarm.objects.exists()

        sshd.stop()
        (raised,) = wait_for(status="Alarming")
        sshd.start()
        (recovered,) = wait_for(status="Recovered")

    assert (raised["name"], raised["category"], raised["node_id"]) == ("Node web-1 is offline", "node_offline", node.pk)
    assert "refused" in raised["content"].lower()
    assert (recovered["id"], raised["end_time"]) == (raised["id"], None)
    assert (raised["end_reason"], recovered["end_reason"]) == (None, "recovered")
    assert recovered["end_time"] > recovered["start_time"]
    assert Alarm.objects.count() == 1


@pytest.mark.slow
def test_a_deployed_app_that_dies_raises_an_alarm_until_it_is_started(worker, tmp_path):
    agent, down = Agent.with_everything(level="operate"), Alarm.open().filter(category="install_down")

    def is_down():
        Install.objects.update(next_check_at=timezone.now())
        return down.exists()

    with Shop(tmp_path, [rows.local_node()]) as shop:
        assert shop.ship(agent)["status"] == "succeeded"
        os.kill(shop.answers()[0]["pid"], signal.SIGKILL)
        run_now("watch_for_alarms", until=is_down)

        agent.invoke("app_start", app_id="checkout", timeout=120)
        run_now("watch_for_alarms", until=lambda: not is_down())

    changes = agent.invoke("recent_changes", app_id="checkout")["records"]
    kinds = [change["kind"] for change in changes if change["app_id"]]
    assert (set(kinds[:2]), kinds[2:]) == ({"recovery", "start"}, ["alarm", "install"])


def test_a_condition_is_one_alarm_that_counts_each_probe_once(node):
    for failures in (1, 2, 3, 4):
        probe_fails(node, failures)
        watch()
        watch()

    assert states() == [("Alarming", 3)]


def test_watching_writes_nothing_while_nothing_changes(node):
    probe_fails(node, 2)
    watch()

    with CaptureQueriesContext(connection) as queries:
        tasks.watch_for_alarms()

    assert {query["sql"].split()[0] for query in queries} == {"SELECT"}


def test_disabling_a_node_ends_its_alarm(node):
    probe_fails(node, 2)
    watch()
    node.enable = False
    node.save()

    watch()

    assert (states(), reasons()) == ([("Recovered", 1)], ["unwatched"])


def test_a_disk_alarms_at_90_percent_and_does_not_flap(node):
    probe_finds(node, 89.9)
    assert states() == []
    probe_finds(node, 90)
    assert Alarm.objects.get().content == "/ (/dev/vda) is 90% full, with 1.0 GB free."
    probe_finds(node, 89)
    assert states() == [("Alarming", 2)]
    probe_finds(node, 87)
    probe_finds(node, 95)
    assert states() == [("Recovered", 2), ("Alarming", 1)]
    assert reasons() == ["recovered", ""]


def test_a_full_disk_does_not_recover_by_going_offline(node):
    probe_finds(node, 95)
    probe_fails(node, 1)

    watch()

    assert states() == [("Alarming", 1)]


def test_thresholds_hold_at_once_and_can_switch_an_alarm_off(node):
    Thresholds.objects.create(pk=1, disk_percent=50)
    probe_finds(node, 60)
    Thresholds.objects.update(disk_percent=None)
    probe_finds(node, 100)

    assert states() == [("Recovered", 1)]


def test_the_error_rate_counts_calls_and_needs_enough_of_them(sender):
    calls = [span(error=number < 2) for number in range(20)]
    sender.send(*calls[:19], *(span("query", parent=calls[0]) for _ in range(100)))
    watch()
    assert states() == []

    sender.send(calls[19])
    watch()
    assert Alarm.objects.get(app=sender.app).content.startswith("2 of 20 calls (10.0%) failed since ")

    sender.send(span())
    watch()
    assert Alarm.objects.values_list("status", "end_reason").get() == ("Recovered", "recovered")


def test_an_alarm_has_the_current_figures_and_their_true_window(sender, monkeypatch):
    now = timezone.now().replace(second=30)
    monkeypatch.setattr(timezone, "now", lambda: now)
    for errors in ([True] * 10 + [False] * 20, [True] * 20):
        sender.send(*(span(error=error, at=now.timestamp()) for error in errors))
        watch()

    content = f"30 of 50 calls (60.0%) failed since {now - timedelta(minutes=5):%Y-%m-%d %H:%M}:00 UTC."
    assert Alarm.objects.values_list("content", "times").get() == (content, 1)


@pytest.mark.parametrize(
    ("event", "heading", "detail"),
    [
        (lambda sender: sender.send(*(span() for _ in range(200))), "Recovered", "20 of 220 calls"),
        (lambda _: lifecycle.close(SYSTEM, Alarm.open()), "Closed by hand", f"{SYSTEM.name} closed it"),
        (lambda _: Thresholds(pk=1, error_percent=None).save(), "No longer watched", "switched off"),
        (lambda _: App.objects.update(enable=False), "No longer watched", "The app is disabled"),
        (lambda _: Figure.objects.all().delete(), "No data", "The app has reported no calls"),
    ],
)
def test_the_message_the_page_and_the_agent_say_how_an_alarm_ended(sender, agent, admin_client, event, heading, detail):
    Receiver.objects.create(name="on-call", url="json://127.0.0.1:9")
    sender.send(*(span(error=True) for _ in range(20)))
    watch()
    alarm = Alarm.objects.get()

    event(sender)
    watch()

    message, title = Notification.objects.order_by("pk")[1], f"{heading}: App checkout has many errors"
    assert (message.title, detail in message.body) == (title, True)
    page = admin_client.get(alarm.get_absolute_url()).text
    assert (f">{heading.lower()}<" in page, detail in page) == (True, True)
    assert title in [change["summary"] for change in agent.invoke("recent_changes")["records"]]
    assert detail in agent.invoke("monitor_alarm_list", status="Recovered")["records"][0]["end_detail"]


def test_raising_a_threshold_is_no_recovery(node):
    probe_finds(node, 91)
    probe_fails(node, 2)
    watch()

    Thresholds.objects.create(pk=1, disk_percent=99, node_failures=10)
    watch()

    assert reasons() == ["unwatched", "unwatched"]


def test_a_disk_that_is_no_longer_reported_has_not_recovered(node):
    probe_finds(node, 95)
    Health.objects.update(metrics={"disks": []})

    watch()

    assert reasons() == ["no_data"]


def test_errors_before_the_window_raise_nothing(sender):
    sender.send(*(span(error=True, at=time.time() - 7 * 60) for _ in range(30)))

    watch()

    assert states() == []


def test_an_install_is_down_until_it_is_healthy_or_stopped_on_purpose(app, node):
    deploy = DeploySet.objects.create(name="web", app=app)
    installs = Install.objects.filter(pk=Install.objects.create(deploy=deploy, node=node).pk)

    def after(state, should_run=True):
        installs.update(state=state, should_run=should_run, detail="HTTP 500.")
        watch()
        return [status for status, _ in states()]

    assert after("stopped", should_run=False) == after("unknown") == []
    assert after("unhealthy") == after("changing") == after("unknown") == ["Alarming"]
    assert Alarm.objects.values_list("name", "app", "node").get() == ("web on web-1 is down", app.pk, node.pk)
    assert after("healthy") == ["Recovered"]
    assert after("stopped") == ["Recovered", "Alarming"]
    assert after("stopped", should_run=False) == ["Recovered", "Recovered"]
    assert reasons() == ["recovered", "stopped"]


def test_alarms_that_start_together_are_one_notification_and_repeats_are_none(db):
    Receiver.objects.create(name="on-call", url="json://127.0.0.1:9")
    nodes = [rows.local_node(f"web-{number}") for number in range(12)]
    for failures in (2, 3):
        for node in nodes:
            probe_fails(node, failures)
        watch()

    notification = Notification.objects.get()
    assert notification.title.endswith("is offline, and 11 more")
    assert (notification.body.count("is offline"), "and 2 more" in notification.body) == (10, True)


def alarm(name, days_ago=0, ended_days_ago=None, **fields):
    now = timezone.now()
    ended = {} if ended_days_ago is None else {"status": "Recovered", "end_time": now - timedelta(ended_days_ago)}
    return Alarm.objects.create(
        **{"category": "disk_full", **fields}, name=name, key=name, start_time=now - timedelta(days_ago), **ended
    )


def listed(agent, **params):
    return [record["name"] for record in agent.invoke("monitor_alarm_list", **params)["records"]]


def test_the_list_holds_what_was_open_in_the_range(app, agent):
    alarm("still open", 20, app=app, category="error_rate")
    alarm("ended lately", 10, 1, app=app, content="Queue FULL")
    alarm("ended long ago", 15, 9, app=app)

    assert listed(agent) == ["ended lately", "still open"]
    assert listed(agent, start="30d", end="12d") == ["ended long ago", "still open"]
    assert listed(agent, status="Alarming") == listed(agent, category="error_rate") == ["still open"]
    assert listed(agent, keyword="queue full") == ["ended lately"]
    assert agent.invoke("monitor_alarm_list", status="Recovered")["records"][0]["duration"] == 9 * 86400


def test_an_apps_alarm_follows_the_app_and_a_nodes_the_node(app, node):
    alarm("of the node", node=node)
    alarm("of the app", app=app, node=node)

    assert listed(Agent(node)) == listed(Agent("node")) == ["of the node"]
    assert listed(Agent(app)) == listed(Agent("app")) == ["of the app"]
    assert listed(Agent(app.project), app_id=app.pk) == ["of the app"]
    assert len(listed(Agent(app.project))) == 2


def test_only_alarms_that_ended_long_ago_are_forgotten(app):
    for name, ended in (("open", None), ("recent", 1), ("old", 40)):
        alarm(name, 50, ended, app=app)

    tasks.forget_old_traces_and_alarms()

    assert {each.name for each in Alarm.objects.all()} == {"open", "recent"}
