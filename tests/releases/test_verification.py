import re
import shlex
import sys
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.catalog import credentials
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.targets import new_connector
from stardust_mcp.inventory.apply import apply
from stardust_mcp.monitor.models import MetricSource, ReleaseTally
from stardust_mcp.monitor.traces.ingest import ingest
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import versions
from stardust_mcp.releases.models import DeploySet, Install, Job, Pipeline, Step, Version
from stardust_mcp.releases.verification.fetches import Fetches
from stardust_mcp.releases.verification.policy import Policy
from tests.releases.archive_files import tar
from tests.releases.calls import control, finish, publish, roll_out, steps
from tests.releases.test_health import other_program
from tests.support import rows, stand_ins, traffic
from tests.support.programs import eventually, free_port, require
from tests.support.prometheus import Prometheus
from tests.support.server import Process
from tests.support.traefik import Traefik

CART = "http://127.0.0.1:{port}/cart"
# Whatever the machine's load, the last look has enough fetches.
BY_URL = {"seconds": 1, "urls": [CART], "min_calls": 2}

# It tells the SDK nothing of its version. /health and / always work, and are not traced.
SERVER = """\
import itertools, json, os, threading, time
from contextlib import nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

app, numbers, span = json.loads(Path("app.json").read_text()), itertools.count(1), nullcontext

def fill_cart():
    with span():
        time.sleep(app["ms"] / 1000)
        number = next(numbers)
        if number * app["failing"] // 100 != (number - 1) * app["failing"] // 100:
            raise ValueError

def play_customer():
    while True:
        with suppress(ValueError):
            fill_cart()
        time.sleep(0.02)

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        try:
            self.path in ("/", "/health") or fill_cart()
            self.send_response(200)
        except ValueError:
            self.send_response(500)
        body = json.dumps({"edition": app["edition"], "environment": dict(os.environ)}).encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

if "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" in os.environ:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=300))
    span = lambda: provider.get_tracer("shop").start_as_current_span("GET /cart")
    if app["customers"]:
        threading.Thread(target=play_customer, daemon=True).start()
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


def upload(shop, edition, failing=0, ms=0, customers=True):
    """`failing` is the percentage of its carts that fail, evenly spread."""
    app = f'{{"edition": "{edition}", "failing": {failing}, "ms": {ms}, "customers": {int(customers)}}}'
    return versions.upload(SYSTEM, shop.deploy, tar(("server.py", SERVER), ("app.json", app)))


def checks(job):
    return {check["check"]: check for check in job["verification"]["stages"][-1]["checks"]}


def outcome(job):
    return job.get("job_status", job["status"]), job["verification"]["verdict"]


def rejected(agent):
    records = agent.invoke("deploy_list_versions", deploy_id="checkout")["records"]
    return {record["version"]: record["rejected"] for record in records if record["rejected"]}


def until_verifying(job):
    eventually(Step.objects.filter(job=job["job_id"], kind="Verify", result__isnull=False).exists, 60)


def test_urls_pass_a_good_version_and_keep_a_bad_one_on_the_canary(open_shop, worker, agent, admin_client):
    shop = open_shop(2, verify=BY_URL)
    upload(shop, "one")
    good = roll_out(agent)
    assert outcome(good) == ("succeeded", "passed")
    assert [kind for kind, _, _ in steps(good)] == ["Deploy", "Verify", "Deploy", "Verify"]
    assert [stage["after"] for stage in good["verification"]["stages"]] == ["canary", "last batch"]
    assert (checks(good)["urls"]["nodes"], checks(good)["urls"]["errors"]) == (2, 0)

    shop.configure(verify=BY_URL | {"seconds": 3600})  # so it ends only by being certain
    upload(shop, "two", failing=60)
    bad = roll_out(agent)

    assert outcome(bad) == outcome(finish(agent, bad)) == ("rolled_back", "failed")
    assert steps(bad)[1:3] == [("Verify", None, "Failed"), ("Deploy", "web-2", "Skipped")]
    assert shop.editions() == ["one", "one"]
    assert "/cart on web-1: it answered 500" in bad["message"]
    page = admin_client.get(f"/admin/releases/job/{bad['job_id']}/change/").text
    assert "After the canary" in page and f"of {checks(bad)['urls']['calls']} fetches failed" in page

    assert "failed verification" in rejected(agent)["2"]
    for action, more in ("deploy_rollout", {}), ("deploy_install", {"node_id": "web-1"}):
        assert "version 2 again, which was rejected" in agent.refusal(action, deploy_id="checkout", **more).message
    assert "had been rejected" in roll_out(agent, version="2", dry_run=True)["warnings"][0]
    form = admin_client.get(f"/admin/releases/deployset/{shop.deploy.pk}/roll-out/").text
    assert re.findall(r"<option[^>]* selected>(\d)", form) == ["1"]
    admin_client.post(f"/admin/releases/version/{Version.objects.get(name='2').pk}/clear-rejection/")
    assert roll_out(agent, dry_run=True)["version"] == "2"


@pytest.mark.slow
def test_too_few_calls_are_inconclusive_and_no_rollback_waits_for_a_verification(shop, worker, agent):
    upload(shop, "one")
    assert "verification" not in roll_out(agent)
    shop.configure(verify={"seconds": 1, "urls": [CART], "min_calls": 1000, "inconclusive": "fail"})
    upload(shop, "two")

    assert outcome(roll_out(agent)) == ("rolled_back", "inconclusive")
    assert (shop.editions(), rejected(agent)) == (["one"], {})

    shop.configure(verify={"seconds": 1})
    kept = agent.invoke("deploy_install", deploy_id="checkout", node_id="web-1", timeout=120)
    assert outcome(kept) == ("succeeded", "inconclusive")
    assert "No traced call of the new version came" in kept["warnings"][0]

    shop.configure(verify={"seconds": 3600})
    reverted = agent.invoke("change_revert", change_id=kept["change_id"], timeout=120)
    assert (reverted["status"], shop.editions()) == ("succeeded", ["one"])
    assert list(rejected(agent)) == ["2"] and "shipper rolled back from it" in rejected(agent)["2"]
    assert "version 2 again" in agent.refusal("deploy_rollback", deploy_id="checkout").message


@pytest.mark.slow
def test_without_verify_a_rejected_version_ships_with_a_warning_which_clears_it(shop, worker, agent):
    traffic.upload(shop, "one")
    roll_out(agent)
    shop.configure(health_check="[ $RELEASE_VERSION = 1 ]", health_timeout=1)
    traffic.upload(shop, "two")
    assert roll_out(agent)["status"] == "rolled_back"
    assert "It failed its health check" in rejected(agent)["2"]

    shop.configure(health_check="http://127.0.0.1:{port}/health", health_timeout=60)
    again = roll_out(agent)

    assert again["status"] == "succeeded" and "Version 2 had been rejected" in again["warnings"][0]
    assert rejected(agent) == {}
    assert "OTEL_RESOURCE_ATTRIBUTES" not in shop.answers()[0]["environment"]


def test_a_queued_call_that_named_no_version_does_not_ship_what_was_rejected_meanwhile(open_shop, agent, request):
    shop = open_shop(verify=BY_URL)
    upload(shop, "one")
    queued = roll_out(agent, timeout=0)
    Version.objects.update(rejected="It failed verification.")
    request.getfixturevalue("worker")

    job = finish(agent, queued)

    assert (outcome(job), shop.editions()) == (("failed", None), [None])
    assert "version 1 again, which was rejected" in job["message"]


def test_a_dry_run_and_an_approver_are_told_how_long_it_is_verified(open_shop, agent, admin_client):
    shop = open_shop(3, verify={"seconds": "90", "urls": [CART]})
    upload(shop, "one")
    promise = "It will be verified for 90 s after the canary, and again after the last batch."

    dry_run = roll_out(agent, dry_run=True)
    assert dry_run["verify"].startswith(promise)
    assert [row["batch"] for row in dry_run["plan"]] == [0, 1, 2]

    Node.objects.update(approval=Level.OPERATE)
    assert agent.refusal("deploy_rollout", deploy_id="checkout").kind == "approval_required"
    assert promise in admin_client.get(f"/admin/access/approval/{Approval.objects.get().pk}/change/").text


def test_busybox_alone_fetches_and_a_node_without_a_tool_is_inconclusive(shop, tmp_path, monkeypatch):
    folder = stand_ins.busybox(tmp_path / "bin")
    (folder / "sh").unlink()
    (folder / "sh").symlink_to(require("dash"))  # BusyBox's own finds its wget without the PATH
    monkeypatch.setenv("PATH", str(folder))

    def fetched():
        urls = ("http://127.0.0.1:{port}/200", "http://127.0.0.1:{port}/500")
        fetches = Fetches(Policy(urls=urls), [Install.objects.get()], new_connector())
        for _ in range(5):
            fetches.make_round()
        return fetches.finding(final=True)

    with other_program(shop.installs[0].port):
        found = fetched()
        (folder / "wget").unlink()
        without_a_tool = fetched()

    assert found.figures["errors"] == found.figures["calls"] // 2 > 0
    assert "/500 on web-1: it answered 500" in found.message
    assert (without_a_tool.verdict, without_a_tool.figures["calls"]) == ("inconclusive", 0)
    assert "it has no curl, wget or python3" in without_a_tool.message


def test_spans_count_by_the_platforms_label_or_else_by_their_service_version(shop):
    Install.objects.update(version=(version := upload(shop, "one")), config_version=3)

    def send(**attributes):
        pairs = [{"key": key.replace("_", "."), "value": {"string_value": value}} for key, value in attributes.items()]
        span = {"trace_id": b"t" * 16, "span_id": b"s" * 8, "name": "GET /"}
        span |= {"start_time_unix_nano": time.time_ns(), "end_time_unix_nano": time.time_ns()}
        spans = [{"resource": {"attributes": pairs}, "scope_spans": [{"spans": [span]}]}]
        ingest(shop.app, ExportTraceServiceRequest(resource_spans=spans))

    send(service_version="1")
    assert not ReleaseTally.objects.exists()
    shop.configure(verify={"seconds": 1})
    send(stardust_release=f"{version.pk}/3", service_version="1")
    send(stardust_release=f"{version.pk}/2", service_version="1")
    send(service_version="1")
    send(service_version="0.0.1")
    send()

    assert dict(ReleaseTally.objects.values_list("label", "total")) == {f"{version.pk}/3": 1, "1": 1, "": 2}


@pytest.mark.slow
def test_spans_of_the_real_sdk_pass_fail_and_are_too_few(server, open_shop, worker, agent):
    """`server` comes first, so that the apps stop exporting before it waits for its last requests."""
    shop = open_shop(2, start_command=f"{shlex.quote(sys.executable)} server.py", health_timeout=90)
    publish(
        agent,
        OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=f"{server.url}/v1/traces",
        OTEL_EXPORTER_OTLP_TRACES_HEADERS=f"Authorization=Bearer%20{credentials.issue(SYSTEM, shop.app)}",
        OTEL_RESOURCE_ATTRIBUTES="team=shop",
    )

    def ship(seconds, **app):
        shop.configure(verify={"seconds": seconds, "max_slowdown": 3, "min_calls": 10})
        version = upload(shop, str(Version.objects.count() + 1), **app)
        return agent.invoke("deploy_install", deploy_id="checkout", node_id="web-1", version=version.name, timeout=120)

    upload(shop, "1", ms=20, failing=2)
    assert roll_out(agent)["status"] == "succeeded"  # so the old version has no label, and goes on sending from web-2

    quiet = ship(1, customers=False)
    assert outcome(quiet) == ("succeeded", "inconclusive")
    assert checks(quiet)["traces"]["calls"] == 0
    assert shop.answers()[0]["environment"]["OTEL_RESOURCE_ATTRIBUTES"].startswith("team=shop,stardust.release=")

    good = ship(5, ms=20, failing=2)
    assert outcome(good) == ("succeeded", "passed"), good["message"]
    assert checks(good)["slowdown"]["old_calls"] >= 10

    broken = ship(3600, ms=20, failing=60)
    assert outcome(broken) == ("rolled_back", "failed")
    assert 50 <= checks(broken)["traces"]["error_rate"] <= 70

    slow = ship(8, ms=300)
    assert outcome(slow) == ("rolled_back", "failed"), slow["message"]
    assert (checks(slow)["traces"]["verdict"], checks(slow)["slowdown"]["verdict"]) == ("passed", "failed")
    assert shop.editions() == ["3", "1"]


@pytest.mark.slow
def test_a_real_prometheus_passes_fails_and_does_not_answer(shop, worker, agent, tmp_path):
    now, errors = time.time() - 1, [("1", "web-1", 0.002), ("2", "web-1", 0), ("2", "web-2", 0.6)]
    history = {f'errors{{version="{name}",node="{node}"}}': [(now, value)] for name, node, value in errors}
    query = {"source": "prometheus", "query": 'last_over_time(errors{version="{version}"}[1h])', "max": 0.01}
    shop.configure(verify={"seconds": 1, "queries": [query]})
    Pipeline.objects.create(name="main", deploy=shop.deploy, auto_deploy=True)

    def ship():
        return agent.invoke("pipeline_trigger", pipeline_id="main", timeout=120)

    with Prometheus(tmp_path / "prometheus", history) as prometheus:
        prometheus.source()
        good, bad, unknown = ship(), ship(), ship()
    unanswered = ship()

    assert (outcome(good), checks(good)["query"]["value"]) == (("succeeded", "passed"), 0.002)
    assert (outcome(bad), checks(bad)["query"]["value"]) == (("rolled_back", "failed"), 0.6)
    assert unknown["verification"]["verdict"] == unanswered["verification"]["verdict"] == "inconclusive"
    assert "gives no series" in unknown["message"] and "cannot be reached" in unanswered["message"]
    assert "same commit as version 2, which was rejected" in unknown["message"]


@pytest.mark.slow
def test_a_cancel_a_crash_of_the_app_and_a_killed_worker_each_roll_back(shop, agent):
    with Process("worker") as worker:
        upload(shop, "one")
        roll_out(agent)
        upload(shop, "two")
        shop.configure(verify=BY_URL | {"seconds": 3600})
        until_verifying(job := roll_out(agent, timeout=0))
        assert outcome(agent.invoke("job_get", job_id=job["job_id"])) == ("running", None)
        agent.invoke("job_cancel", job_id=job["job_id"])
        assert (outcome(finish(agent, job)), shop.editions()) == (("cancelled", "inconclusive"), ["one"])

        until_verifying(job := roll_out(agent, timeout=0))
        worker.process.kill()
        worker.process.wait()
        Job.objects.update(lease_until=None)  # spares the wait for the lease
    with Process("worker"):
        assert (outcome(finish(agent, job)), shop.editions()) == (("interrupted", "inconclusive"), ["one"])
        assert rejected(agent) == {}

        shop.configure(verify={"seconds": 5})
        until_verifying(job := roll_out(agent, timeout=0))
        shop.__exit__()
        job = finish(agent, job)
        assert (outcome(job), shop.editions()) == (("rolled_back", "failed"), ["one"])
        assert "no longer healthy on web-1" in job["message"]
        control(agent, "stop")


@pytest.mark.slow
def test_behind_traefik_a_version_that_fails_real_requests_never_leaves_the_canary(
    open_shop, server, worker, agent, tmp_path
):
    shop = open_shop(2, drain_seconds=1)
    Install.objects.filter(pk=shop.installs[0].pk).update(alternate_port=free_port())
    upload(shop, "one", ms=5)
    traffic.route_to(shop)
    with Traefik(tmp_path / "traefik", server) as traefik:
        roll_out(agent)
        shop.configure(verify={"seconds": 3600, "urls": [CART]})
        upload(shop, "two", ms=5, failing=60)
        with traffic.Customers(traefik) as customers:
            job = roll_out(agent)
            answered = len(customers.answers)
            eventually(lambda: len(customers.answers) > answered + 200)

    assert outcome(job) == ("rolled_back", "failed")
    assert ("Deploy", "web-2", "Skipped") in steps(job)
    assert {status for _, status in customers.failures} == {500}  # the new version's own, and none dropped
    assert {answer.status for _, answer in customers.answers[answered + 4 :]} == {200}
    assert shop.editions() == ["one", "one"]


@pytest.mark.parametrize(
    ("verify", "said"),
    [
        ("yes", "verify: Expected keys with values"),
        ({"second": "5"}, "verify: second: Unknown key. Did you mean"),
        ({"seconds": "0"}, "verify: seconds: Give a whole number from 1"),
        ({"max_error_rate": "nan"}, "max_error_rate: Expected a number"),
        ({"max_error_rate": "100"}, "max_error_rate: Give a percentage"),
        ({"max_slowdown": "0.5"}, "max_slowdown: Give a factor over 1"),
        ({"inconclusive": "stop"}, "inconclusive: Expected continue or fail"),
        ({"urls": ["http://127.0.0.1/", "touch /x"]}, "urls: entry 2: Give a URL"),
        ({"urls": [CART]}, "port: A URL of verify uses"),
        ({"queries": [{"source": "ours", "query": "up"}]}, "queries: entry 1: max: Every query needs one"),
        ({"queries": [{"source": "theirs", "query": "up", "max": "1"}]}, "has no metric source 'theirs'"),
    ],
)
def test_apply_refuses_an_impossible_verify_by_name(db, verify, said):
    rows.app(), rows.local_node("web-1")
    MetricSource.objects.create(name="theirs", project=rows.project("other"), url="http://127.0.0.1:1")
    row = {"name": "checkout", "start_command": "./run", "directory": "/srv/checkout", "targets": ["web-1"]}

    with pytest.raises(Failed, match=re.escape(said)):
        apply(SYSTEM, {"deploys": [row | {"verify": verify}]})
    assert not DeploySet.objects.exists()


def test_one_inventory_brings_a_set_and_its_source_and_the_admin_edits_it_as_yaml(agent, admin_client):
    app = rows.app()
    verify = {"Seconds": "30", "queries": [{"source": "prometheus", "query": "up", "max": "1"}]}
    document = {
        "deploys": [{"name": "checkout", "start_command": "./run", "verify": verify}],
        "metric_sources": [{"name": "prometheus", "project": app.project.name, "url": "http://127.0.0.1:1"}],
    }
    assert [change.verb for change in apply(SYSTEM, document)] == ["created"] * 2
    assert [change.verb for change in apply(SYSTEM, document)] == ["unchanged"] * 2

    url = f"/admin/releases/deployset/{DeploySet.objects.get().pk}/change/"
    form = admin_client.get(url).context["adminform"].form
    fields = {field.name: field.value() or "" for field in form} | {
        "installs-TOTAL_FORMS": 0,
        "installs-INITIAL_FORMS": 0,
    }
    assert fields["verify"].startswith(("Seconds: 30\n", "queries:\n"))  # PostgreSQL sorts the keys
    assert "min_calls: Give a whole number" in admin_client.post(url, fields | {"verify": "min_calls: 1.5"}).text
    assert admin_client.post(url, fields | {"verify": fields["verify"] + "max_error_rate: 2%\r\n"}).status_code == 302

    shown = agent.tool("get_resource", resource_type="deploy", resource_id="checkout")["verify"]
    assert (shown["seconds"], shown["max_error_rate"], shown["min_calls"], shown["queries"][0]["max"]) == (30, 2, 20, 1)


@pytest.mark.slow
def test_a_rollback_does_not_clear_the_rejection_of_a_verified_set(shop, worker, agent):
    for edition in "one", "two":
        upload(shop, edition)
        back = roll_out(agent)
    back = agent.invoke("change_revert", change_id=back["change_id"], timeout=120)
    shop.configure(verify={"seconds": 3600})

    assert agent.invoke("change_revert", change_id=back["change_id"], timeout=120)["status"] == "succeeded"
    assert "2" in rejected(agent)
