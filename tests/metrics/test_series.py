"""What a scrape says."""

import re
import subprocess
import threading
from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.scope import Level
from stardust_mcp.audit import chain, spool
from stardust_mcp.audit.record import Record
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.models import Chore, Notification, Receiver
from stardust_mcp.fleet.models import Command, Health
from stardust_mcp.jobs.models import Job
from stardust_mcp.metrics import database
from stardust_mcp.server import doctor
from tests.metrics.scraping import BEARER, MANUAL, RULES, TOKEN
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import require


def test_without_the_setting_there_is_no_page_and_no_file(counting, settings, db, client):
    settings.STARDUST_METRICS_TOKEN = ""
    Agent.with_everything().invoke("node_search", keyword="")

    assert {client.get("/metrics", headers=each).status_code for each in ({}, {"Authorization": "Bearer "})} == {404}
    assert not (settings.STARDUST_RUNTIME_DIR / "metrics").exists()


def test_only_the_token_opens_it_for_any_host(scrape, client, settings):
    settings.SECURE_SSL_REDIRECT = True
    for header in ("", "Bearer", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer é", f"Bearer {Agent().secret}"):
        refused = client.get("/metrics", headers={"Authorization": header})
        assert (refused.status_code, refused["WWW-Authenticate"]) == (401, "Bearer")
    assert client.post("/metrics", headers=BEARER).status_code == 405
    assert client.get("/metrics", headers=BEARER | {"Host": "machine-7.internal"}).status_code == 200


def test_calls_are_counted_by_names_from_the_code_alone(scrape):
    node = rows.local_node()
    reader, gated = Agent(node), Agent(node, level="shell", approval=Level.OPERATE)
    reader.tool("search_resources", keyword="")
    reader.invoke("NODE_SEARCH", keyword="")
    gated.result("invoke_action", action_name="node_send_command", params={"node_id": "local", "command": "true"})
    for name in ("made_up", 'a "b"\n{c} é'):
        reader.rpc("tools/call", {"name": name})
        reader.refusal(name)
    for name in ("runbook_one", "runbook_two"):
        reader.refusal(name)
    reader.post({}, headers={"Authorization": "Bearer wrong"})

    found = scrape()

    labels = ("tool", "action", "outcome")
    assert {tuple(map(each.labels.get, labels)): each.value for each in found.samples("calls_total")} == {
        ("search_resources", "", "ok"): 1,
        ("invoke_action", "node_search", "ok"): 1,
        ("invoke_action", "node_send_command", "held"): 1,
        ("(unknown)", "", "invalid"): 2,
        ("invoke_action", "(unknown)", "invalid"): 2,
        ("invoke_action", "runbook_*", "invalid"): 2,
    }
    assert found("call_duration_seconds_count") == found("call_duration_seconds_bucket", le="600.0") == 9
    assert found("call_duration_seconds_sum", action="node_search") > 0
    assert (found("mcp_refusals_total", status="401"), found("mcp_refusals_total", status="429")) == (1, 0)
    assert (found("pending_approvals"), found("pending_approval_age_seconds") > 0) == (1, True)


def test_stored_state_is_read_at_each_scrape(scrape):
    idle, now = scrape(), timezone.now()
    assert {idle(name) for name in ("queue_depth", "queue_age_seconds", "nodes", "audit_backlog_rows")} == {0}
    hour_ago = now - timedelta(hours=1)
    for name, status, seen in [("a", "online", now), ("b", "online", hour_ago), ("c", "offline", None)]:
        health = {"status": status, "last_active": seen, "next_probe_at": seen or now + timedelta(hours=1)}
        Health.objects.update_or_create(node=rows.local_node(name), defaults=health)
    Health.objects.filter(node=rows.local_node("d", enable=False)).delete()
    Agent.with_everything().invoke("node_send_command", node_id="a", command="true", timeout=0)
    Command.objects.update(due_at=hour_ago)
    receiver = Receiver.objects.create(name="chat", url="json://127.0.0.1/hook")
    for due_at in (now, None):
        Notification.objects.create(receiver=receiver, due_at=due_at)
    Chore.objects.create(name="upkeep", done_at=hour_ago)
    spool.add(Record())

    found = scrape()

    assert [found("nodes", status=each) for each in ("online", "unknown", "offline", "disabled")] == [1, 1, 1, 1]
    assert [found("queue_depth", queue=each) for each in ("commands", "probes", "notifications")] == [1, 2, 1]
    assert min(found("queue_age_seconds", queue=each) for each in ("commands", "probes")) >= 3600
    assert found("worker_last_heartbeat_timestamp_seconds") == pytest.approx(hour_ago.timestamp(), abs=1)
    assert (found("audit_spool_rows", place="disk"), found("audit_backlog_rows") > 0) == (1, True)
    chain.seal()
    assert scrape()("audit_backlog_rows") == 0


def test_a_job_counts_from_its_admission_to_its_start(scrape):
    auth = AuthContext(SYSTEM, "app_restart", "app", Level.OPERATE)
    for status, position in [("submitted", 1), ("submitted", None), ("running", 2), ("failed", 3)]:
        job = Job(kind=Job.Kind.RESTART, status=status, queue_position=position)
        job.auth = auth
        job.save()

    found = scrape()

    assert (found("queue_depth", queue="jobs"), found("queue_age_seconds", queue="jobs") > 0) == (1, True)


def test_a_database_that_hangs_takes_one_thread_and_no_scrape(scrape, monkeypatch):
    answers, readers, usual = threading.Event(), [], database._nodes

    def hang():
        readers.append(threading.current_thread())
        answers.wait()
        return usual()

    with monkeypatch.context() as patch:
        patch.setattr(database, "_nodes", hang)
        patch.setattr(database, "TIME_LIMIT", 0.05)
        try:
            during = [scrape(), scrape()]
        finally:
            answers.set()
        database._reading.result()

    assert [(each("database_up"), each("nodes"), each("waiting_callers")) for each in during] == [(0, None, 0)] * 2
    assert (len(readers), scrape()("database_up")) == (1, 1)


@pytest.mark.slow
def test_promtool_accepts_the_page_and_the_rules_and_the_manual_names_each_series(scrape, tmp_path):
    Agent.with_everything().invoke("node_search", keyword="")
    page = scrape().text
    (tmp_path / "rules.yml").write_text(RULES)

    subprocess.run([require("promtool"), "check", "metrics"], input=page, text=True, check=True)
    subprocess.run([require("promtool"), "check", "rules", tmp_path / "rules.yml"], check=True)
    assert set(re.findall(r"stardust_\w+", MANUAL)) == set(re.findall(r"# TYPE (\w+)", page))


@pytest.mark.parametrize(("token", "status"), [("", "ok"), ("short", "warning"), (TOKEN, "ok")])
def test_doctor_checks_the_token(db, settings, token, status):
    settings.STARDUST_METRICS_TOKEN = token
    finding = next(each for each in doctor.examine() if each.check == "metrics")
    assert (finding.status, "404" in finding.detail) == (status, not token)
