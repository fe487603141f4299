"""Who may set a source, what becomes of its token, and servers that are no healthy Prometheus."""

import json
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from django.db import connection

from stardust_mcp.audit.models import Entry
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.inventory.apply import apply
from stardust_mcp.monitor.metrics.prometheus import Prometheus
from stardust_mcp.monitor.models import MetricSource
from stardust_mcp.protocol.failures import Failed, TimedOut
from tests.monitor.world import NOBODY_LISTENS
from tests.support import rows
from tests.support.agent import Agent
from tests.support.listener import Listener
from tests.support.tls import Authority
from tests.teams.people import Person, url

TOKEN = "glc_0pen-sesame"


@pytest.fixture
def source(db):
    return MetricSource.objects.create(name="metrics", project=rows.project(), url=NOBODY_LISTENS, bearer_token=TOKEN)


@contextmanager
def answering(*chunks, trickle=False):
    """The URL of a server that sends these bytes, and the heads of the requests that it got."""
    heads = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            heads.append(b"".join(iter(self.rfile.readline, b"\r\n")).decode())
            with suppress(OSError):
                self.wfile.writelines(chunks)
                while trickle:
                    self.wfile.write(b"x")
                    time.sleep(0.02)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}", heads
        finally:
            server.shutdown()


def http(status, body="", headers=""):
    return f"HTTP/1.0 {status} X\r\n{headers}\r\n{body}".encode()


def refusal_from(source, address):
    MetricSource.objects.update(url=address)
    return Agent(source.project).refusal("monitor_query", keyword="up").message


def test_the_token_is_sent_to_the_source_and_is_masked_if_it_comes_back(source):
    echo = json.dumps({"status": "error", "errorType": "internal", "error": f"{TOKEN} has expired"})
    with answering(http(500, echo)) as (address, heads):
        message = refusal_from(source, f"{address}/select/0/prometheus/")

    assert heads[0].startswith("GET /select/0/prometheus/api/v1/label/__name__/values ")
    assert f"Authorization: Bearer {TOKEN}\r\n" in heads[0]
    assert message == "The metric source metrics says: [MASKED] has expired"


def test_the_token_goes_only_to_a_server_whose_certificate_is_trusted(source, tmp_path, monkeypatch):
    authority, heard = Authority(tmp_path), []
    with authority.server(lambda request: heard.append(request) or '{"status": "success", "data": ["up"]}') as server:
        assert "certificate verify failed" in refusal_from(source, f"https://localhost:{server.port}")
        assert heard == []
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.bundle))
        assert Agent(source.project).invoke("monitor_query")["metrics"] == ["up"]


def test_a_redirect_is_not_followed(source):
    heard = []
    with Listener(heard.append) as elsewhere, answering(http(307, headers=f"Location: {elsewhere.url}/\r\n")) as served:
        assert "A redirect is not followed" in refusal_from(source, served[0])
    assert heard == []


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (http(401, "private"), "HTTP 401. Its bearer token"),
        (http(503, "private"), "HTTP 503. It, or a proxy"),
        (http(200, "<html>private"), "not that of Prometheus's API"),
        (http(200, '["private"]'), "not that of Prometheus's API"),
        (http(200, '{"status": "success", "data": {"private": 1}}'), "not that of Prometheus's API"),
        (http(200, "[" * 100_000), "not that of Prometheus's API"),
        (b"SSH-2.0-private\r\n", "did not send a whole HTTP answer"),
    ],
    ids=range(7),
)
def test_another_servers_answer_is_explained_and_never_shown(source, answer, words):
    with answering(answer) as (address, _):
        message = refusal_from(source, address)
    assert (words in message, "private" in message) == (True, False), message


def test_a_source_that_is_down_is_named(source):
    assert refusal_from(source, NOBODY_LISTENS) == "The metric source metrics cannot be reached: Connection refused."


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nX-Slow: ", http(200)], ids=["head", "body"])
def test_an_answer_that_trickles_is_given_up(start):
    with answering(start, trickle=True) as (address, _), pytest.raises(TimedOut, match=r"within 0\.3 s"):
        Prometheus("slow", address, time_limit=0.3).metric_names()


def test_warnings_and_what_is_left_out_are_passed_on(source):
    result = [{"metric": {}, "histogram": [1, {"count": "1"}]}, {"metric": {"a": "b"}, "value": [1, "2"]}]
    document = {"status": "success", "warnings": ["partial"], "data": {"resultType": "vector", "result": result}}
    with Listener(lambda heard: json.dumps(document)) as listener:
        MetricSource.objects.update(url=listener.url)
        found = Agent(source.project).invoke("monitor_query", query="up")

    assert [each["last"] for each in found["series"]] == [2]
    assert (found["warnings"][0].startswith("1 native histograms"), found["warnings"][1]) == (True, "partial")


def test_the_inventory_stores_the_token_encrypted_and_agents_find_the_source_without_it(db):
    agent = Agent(rows.project())
    row = {"name": "metrics", "project": "shop", "url": NOBODY_LISTENS, "bearer_token": TOKEN}

    assert [apply(SYSTEM, {"metric_sources": [row]})[0].verb for _ in range(2)] == ["created", "unchanged"]

    with connection.cursor() as cursor:
        cursor.execute("SELECT bearer_token FROM monitor_metricsource")
        assert TOKEN not in cursor.fetchone()[0]
    (found,) = agent.tool("search_resources", keyword="metr")["metric_sources"]
    assert (found["url"], found["has_bearer_token"], "bearer_token" in found) == (NOBODY_LISTENS, True, False)
    apply(SYSTEM, {"metric_sources": [{"name": "metrics", "bearer_token": None}]})
    assert MetricSource.objects.get().bearer_token == ""


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        *(
            ("url", each, "Give http://")
            for each in ("localhost:9090", "file:///x", "http://u:pw@localhost", "http://localhost/?", "http://a:99999")
        ),
        ("url", "http://localhost/#", "Give http://"),
        ("url", "http://localhost/api/v1/query", "Leave out /api/v1"),
        ("url", "http://[:::]", "Give http://"),
        ("bearer_token", f"Bearer {TOKEN}", "the token alone"),
        ("bearer_token", f"{TOKEN}\nX-Scope-OrgID:bank", "the token alone"),
        ("project", None, "project"),
    ],
)
def test_a_bad_row_is_refused_by_its_key(db, key, value, words):
    row = {"name": "metrics", "project": rows.project().name, "url": NOBODY_LISTENS, key: value}
    with pytest.raises(Failed, match=words) as refused:
        apply(SYSTEM, {"metric_sources": [row]})
    assert (TOKEN in refused.value.message, MetricSource.objects.exists()) == (False, False)


def test_a_projects_admin_sets_the_token_but_not_what_the_platform_dials(source):
    admin = Person("admin", (source.project, "admin"))

    assert not admin.edit(source, url=f"{NOBODY_LISTENS}/other", remark="edited")
    source.refresh_from_db()
    assert (source.url, source.bearer_token, source.remark) == (NOBODY_LISTENS, TOKEN, "edited")
    assert not admin.edit(source, bearer_token="a-new-value")
    assert MetricSource.objects.get().bearer_token == "a-new-value"
    assert "a-new-value" not in str(list(Entry.objects.values()))
    assert admin.client.get(url(MetricSource, "add")).status_code == 403


def test_no_page_shows_the_token(source):
    people = [
        Person("root", is_superuser=True, is_staff=True),
        *(Person(role, (source.project, role)) for role in ("admin", "viewer")),
    ]
    for person in people:
        for page in (person.open(source), person.client.get(url(MetricSource, "changelist"))):
            assert (NOBODY_LISTENS in page.text, TOKEN in page.text) == (True, False)
    assert not Person("outsider", (rows.project("bank"), "admin")).sees(source)


def test_a_refused_form_asks_for_the_typed_token_again(source, admin_client):
    page = admin_client.post(url(MetricSource, "add"), {"name": "new", "url": "nowhere", "bearer_token": "just-typed"})
    assert ("Type it again" in page.text, "just-typed" in page.text) == (True, False)


def test_the_stored_token_does_not_follow_a_new_url(source):
    staff, moved = Person("staff", permissions=["change_metricsource"]), f"{NOBODY_LISTENS}/other"

    assert "not sent to a new URL" in staff.edit(source, url=moved)
    assert not staff.edit(source, url=moved, remove_token=True)
    source.refresh_from_db()
    assert (source.url, source.bearer_token) == (moved, "")
