import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anyio
import pytest

from stardust_mcp.protocol.http import Exchange
from stardust_mcp.protocol.resumable import finish
from stardust_mcp.standalone import bridge
from tests.protocol.hosts import MODERN, Host, modern, notification, request, tool_call
from tests.standalone.pipes import BRIDGE, Program, official_client
from tests.support.programs import eventually, free_port, require

TOKEN = "sdmcp_right"


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        exchange = Exchange(self.rfile.read(int(self.headers["Content-Length"])), self.headers.get)
        self.server.seen.append((self.path, self.headers))
        if self.server.canned == "hang up":
            return
        if self.server.canned:
            status, body, headers = self.server.canned
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, body, headers = 401, exchange.refuse(401, -32001, "Unauthorized").body, {}
        else:
            reply = finish(exchange.answer(self.server.host))
            status, body, headers = reply.status, reply.body, {}
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.host, server.seen, server.canned = Host(), [], None
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/mcp"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.host.release.set()
            server.shutdown()


@pytest.fixture
def server():
    with serving() as server:
        yield server


def launch(url, token=TOKEN, **env):
    return Program([*BRIDGE, url], {"STARDUST_TOKEN": token, **env})


@pytest.fixture
def program(server):
    with launch(server.url) as program:
        yield program


@pytest.mark.parametrize(("mode", "revision"), [("auto", MODERN), ("legacy", "2025-11-25")])
def test_the_official_client_works_in_both_eras(server, mode, revision):
    async def drive():
        async with official_client([*BRIDGE, server.url], {"STARDUST_TOKEN": TOKEN}, mode) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["echo", "deny"]
            assert (await client.call_tool("echo", {"text": "é\n"})).structured_content == {"text": "é\n"}
            assert (await client.call_tool("deny", {})).is_error

    anyio.run(drive)
    assert server.seen[-1][1]["MCP-Protocol-Version"] == revision


def test_a_one_shot_pipe_uses_the_revision_of_its_handshake(program):
    handshake = request("initialize", protocolVersion="2025-06-18")
    _, reply = program.finish(handshake, notification("notifications/initialized"), tool_call("echo", 2, n=1))
    assert reply["result"]["structuredContent"] == {"n": 1}


def test_the_servers_own_answers_pass_through(program):
    assert program.ask(modern(request("ping")))["error"] == {"code": -32601, "message": "Method not found: ping"}
    assert program.ask(modern(request("tools/list"), "2099-01-01"))["error"]["code"] == -32022
    assert program.ask(modern(tool_call("回声", n=1)))["result"]["structuredContent"] == {"n": 1}
    assert [reply["id"] for reply in program.ask([request("ping", 1), request("ping", 2)])] == [1, 2]
    assert program.ask(b"{\n")["error"]["code"] == -32700


def test_a_slow_call_does_not_block_others(server, program):
    program.send(tool_call("wait", 1))
    assert program.ask(tool_call("echo", 2))["id"] == 2
    server.host.release.set()
    assert [reply["id"] for reply in program.finish()] == [1]


def test_a_cancelled_call_is_neither_answered_nor_waited_for(server, program):
    program.send(tool_call("wait", 1))
    eventually(lambda: server.host.calls)
    assert program.finish(notification("notifications/cancelled", requestId=1)) == []


def test_a_bare_address_means_its_mcp_endpoint(server):
    with launch(server.url.removesuffix("/mcp"), f"{TOKEN}\r\n") as program:
        assert program.ask(request("ping"))["result"] == {}
    assert server.seen[0][0] == "/mcp"


def test_an_unreachable_server_is_a_readable_error():
    url = f"http://127.0.0.1:{free_port()}/mcp"
    with launch(url) as program:
        (reply,) = program.finish(notification("notifications/initialized"), request("tools/list", "a"))
    assert reply["id"] == "a"
    assert f"Cannot reach Stardust at {url}" in reply["error"]["message"]


def test_the_token_goes_only_to_a_server_whose_certificate_is_trusted(tmp_path):
    options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [require("openssl"), "req", "-x509", *options.split(), "-keyout", "key", "-out", "certificate"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "certificate", tmp_path / "key")
    with serving(tls) as server:
        with launch(server.url) as program:
            assert "certificate verify failed" in program.ask(request("ping"))["error"]["message"]
        assert server.seen == []
        with launch(server.url, SSL_CERT_FILE=str(tmp_path / "certificate")) as program:
            assert program.ask(request("ping"))["result"] == {}


def test_a_bad_token_is_a_readable_error_that_does_not_show_it(server):
    with launch(server.url, "sdmcp_wrong") as program:
        (reply,) = program.finish(request("initialize"))
        assert "sdmcp_wrong" not in program.stderr + json.dumps(reply)
    assert reply["error"]["code"] == -32001
    assert "STARDUST_TOKEN" in reply["error"]["message"]


def test_other_http_failures_are_readable_errors_and_the_bridge_carries_on(server, program):
    refusal = b'{"jsonrpc": "2.0", "id": null,\n"error": {"code": -32601, "message": "Too many calls."}}'
    for server.canned, expected in [
        ((404, b"", {}), "MCP is switched off"),
        ((404, refusal, {}), "MCP is switched off"),
        ((429, refusal, {}), "Too many calls."),
        ((502, b"<html>", {}), "HTTP 502 Bad Gateway"),
        ((200, b'{"status": "ok"}', {}), "not an MCP reply"),
        ((202, b"", {}), "sent no reply"),
        ("hang up", "may have run"),
    ]:
        server.seen.clear()
        reply = program.ask(tool_call("echo", 7))
        assert (reply["id"], len(server.seen)) == (7, 1)
        assert expected in reply["error"]["message"]
    server.canned = None
    assert program.ask(request("ping"))["result"] == {}


def test_a_redirect_is_reported_and_never_followed(server, program):
    with serving() as elsewhere:
        for status in (301, 302, 307, 308):
            server.canned = (status, b"", {"Location": elsewhere.url})
            assert f"redirects to {elsewhere.url}" in program.ask(request("ping"))["error"]["message"]
        assert elsewhere.seen == []


@pytest.mark.parametrize(
    ("url", "token", "cause"),
    [
        ("127.0.0.1:6600", TOKEN, "is not a URL"),
        ("http://127.0.0.1:port/mcp", TOKEN, "Port"),
        ("http://me:secret@127.0.0.1/mcp", TOKEN, "must not hold credentials"),
        ("http://127.0.0.1/mcp", "", "STARDUST_TOKEN is not set"),
        ("http://127.0.0.1/mcp", "Bearer secret", "the token alone"),
    ],
)
def test_a_bridge_that_could_never_work_says_why_and_exits(url, token, cause, monkeypatch, capfd):
    monkeypatch.setenv("STARDUST_TOKEN", token)
    assert bridge.main([url]) == 2
    stdout, stderr = capfd.readouterr()
    assert (stdout, cause in stderr, "secret" in stderr) == ("", True, False)
