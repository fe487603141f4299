"""Clients that are slow, silent or unusual, on bare sockets."""

import http.client
import json
import socket
import urllib.error
import urllib.request

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.releases import upload_secrets
from stardust_mcp.releases.models import DeploySet
from stardust_mcp.server.asgi.http_protocol import MAX_HEAD_BYTES
from tests.support.load import post
from tests.waiting.callers import tool_call
from tests.waiting.conftest import LIMITS

PING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}).encode()
STYLES = "/static/stardust/admin.css"


@pytest.fixture
def connect(callers):
    def connect(first_bytes=b""):
        connection = callers.enter_context(socket.create_connection(("127.0.0.1", callers.server.port), timeout=30))
        connection.sendall(first_bytes)
        return connection

    return connect


def head(start, *lines):
    return "\r\n".join([f"{start} HTTP/1.1", "Host: 127.0.0.1", *lines, "", ""]).encode()


def ping(agent, *lines):
    return head("POST /mcp", f"Authorization: Bearer {agent.secret}", f"Content-Length: {len(PING)}", *lines) + PING


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def test_slow_and_silent_clients_delay_nobody(callers, connect, agent, app, settings):
    secret = upload_secrets.issue(SYSTEM, DeploySet.objects.create(name="checkout", app=app))
    large_form = [
        f"Content-Length: {2 * settings.STARDUST_MAX_BODY_BYTES}",
        "Content-Type: multipart/form-data; boundary=x",
        f"Cookie: csrftoken={'a' * 32}",
    ]
    for _ in range(LIMITS["STARDUST_THREADS"] + 1):
        connect()
        connect(b"POST /mcp HTTP/1.1\r\nHost")
        connect(ping(agent)[:-1])
        connect(head("POST /admin/login/", *large_form))

    assert post(callers.server, agent.secret, "node_search", keyword="")[1]["total"] == 1
    assert answer(connect(head(f"GET {STYLES}")))[0] == 200
    upload = head("PUT /api/v1/deploys/checkout/versions/1", f"Authorization: Bearer {secret}", "Content-Length: 0")
    assert b"The body is empty" in answer(connect(upload))[1]


def test_a_head_past_the_limit_is_refused_whether_or_not_it_ends(connect, agent):
    def padded(size):
        return ping(agent, "X-Padding: " + "a" * (size - len(ping(agent, "X-Padding: ")) + len(PING)))

    assert answer(connect(padded(MAX_HEAD_BYTES)))[0] == 200
    for request in padded(MAX_HEAD_BYTES + 1), padded(2 * MAX_HEAD_BYTES):
        status, text = answer(connect(request[: MAX_HEAD_BYTES + 1]))
        assert (status, f"larger than {MAX_HEAD_BYTES} bytes" in text.decode()) == (400, True)


@pytest.mark.parametrize("request_", [b"\x16\x03\x01 no HTTP\r\n\r\n", head("CONNECT /")], ids=["tls", "connect"])
def test_what_is_no_request_for_us_is_refused(connect, request_):
    assert answer(connect(request_))[0] == 400


@pytest.mark.parametrize("protocol", ["h2c", "websocket"])
def test_an_offer_to_upgrade_is_ignored_and_the_body_is_read(connect, agent, protocol):
    connection = connect()
    for _ in range(2):
        connection.sendall(ping(agent, "Connection: Upgrade, HTTP2-Settings", f"Upgrade: {protocol}"))
        status, body = answer(connection)
        assert (status, json.loads(body).get("result")) == (200, {})


def test_a_trailer_is_no_header(connect, agent):
    body = json.dumps(tool_call("node_search", keyword="")).encode()
    start = head("POST /mcp", f"Authorization: Bearer {agent.secret}", "Transfer-Encoding: chunked")
    assert answer(connect(start + b"%x\r\n%s\r\n0\r\nUser-Agent: trailer\r\n\r\n" % (len(body), body)))[0] == 200
    assert Entry.objects.get(action="node_search").user_agent == ""


def test_a_client_that_closes_its_own_side_gets_the_whole_answer(connect, agent):
    for request in ping(agent), head(f"GET {STYLES}"):
        connection = connect(request)
        connection.shutdown(socket.SHUT_WR)
        status, body = answer(connection)
        assert (status, bool(body)) == (200, True)


def test_a_client_that_sends_all_before_it_reads_learns_of_the_limit(callers, agent, settings):
    body = PING.ljust(2 * settings.STARDUST_MAX_BODY_BYTES)
    request = urllib.request.Request(f"{callers.server.url}/mcp", body, {"Authorization": f"Bearer {agent.secret}"})
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.urlopen(request, timeout=60)  # it asks for the connection to be closed


def test_a_connection_is_closed_when_its_client_asks(connect, agent):
    connection = connect(ping(agent, "Connection: close"))
    assert (answer(connection)[0], connection.recv(1)) == (200, b"")
