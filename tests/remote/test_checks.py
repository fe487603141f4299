"""Every connection here goes to a socket that the test holds."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import pytest

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.checks import check_connection
from stardust_mcp.remote.checks.destination import Destination
from tests.remote.conftest import LOCAL
from tests.support import stand_ins
from tests.support.listener import Listener, closed_port
from tests.support.programs import require
from tests.support.tls import Authority


@pytest.fixture
def check(connector):
    def check(url="", port=None, on=LOCAL, timeout=20):
        to = Destination.of_url(url) if url else Destination.of_port("127.0.0.1", port)
        return check_connection(connector, on, to, timeout=timeout)

    return check


@pytest.fixture
def authority(tmp_path, monkeypatch):
    made = Authority(tmp_path)
    monkeypatch.setenv("CURL_CA_BUNDLE", str(made.bundle))
    return made


@pytest.fixture
def only(tmp_path, monkeypatch):
    """Leaves the local node BusyBox and the named programs."""

    def only(*names):
        folder = stand_ins.busybox(tmp_path / "only")
        for name in names:
            (folder / name).symlink_to(require(name))
        monkeypatch.setenv("PATH", str(folder))
        return folder

    return only


@contextmanager
def answering(reply, *, then=b""):
    """Sends `reply` to whatever it gets, and `then` for as long as the client stays."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(65536)
            with suppress(OSError):
                self.request.sendall(reply)
                while then:
                    self.request.sendall(then)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_each_stage_is_timed_and_no_body_comes_back(check, authority):
    with authority.server(lambda _: "the body") as server:
        report = check(server.url)
    assert (report["ok"], report["status"], report["ip"], report["not_checked"]) == (True, 200, "127.0.0.1", [])
    assert [stage for stage, ms in report["times_ms"].items() if ms is not None] == ["dns", "tcp", "tls", "http"]
    assert (report["certificate"]["issuer"], report["certificate"]["days_left"]) == ("CN=Test CA", 29)
    assert "the body" not in str(report)


def test_a_server_that_fails_verification_gets_no_request(check, authority):
    heard = []
    with authority.server(heard.append, name="other.test") as server:
        report = check(server.url)
    assert (report["failed_stage"], report["certificate"]["names"], heard) == ("tls", ["other.test"], [])
    assert report["times_ms"]["http"] is None


def test_one_plain_get_is_sent_whatever_the_url_and_the_nodes_settings_say(check, tmp_path, monkeypatch):
    heard, elsewhere = [], []
    with Listener(lambda each: heard.append(each.path) or 503) as server, Listener(elsewhere.append) as other:
        (tmp_path / ".curlrc").write_text(f"url = {other.url}\n")
        for variable in ("http_proxy", "ALL_PROXY"):
            monkeypatch.setenv(variable, other.url)
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        report = check(f"{server.url}/{{a,b}}/[1-3]/$(id)'é?drop=1#part")
    assert (heard, elsewhere) == (["/%7Ba,b%7D/%5B1-3%5D/$(id)'%C3%A9"], [])
    assert (report["failed_stage"], report["status"]) == ("http", 503)
    assert report["not_checked"] == ["The query string: it is never sent."]


def test_a_redirect_is_neither_followed_nor_shown(check):
    heard = []
    with (
        Listener(heard.append) as other,
        answering(f"HTTP/1.1 302 Found\r\nLocation: {other.url}/ticket-1\r\n\r\n".encode()) as address,
    ):
        report = check(f"http://{address}")
    assert (report["ok"], report["status"], heard, "ticket-1" in str(report)) == (True, 302, [], False)


def test_an_endless_body_is_not_waited_for(check):
    with answering(b"HTTP/1.1 200 OK\r\n\r\n", then=b"x" * 4096) as address:
        assert check(f"http://{address}", timeout=600)["ok"]


@pytest.mark.parametrize(("scheme", "stage"), [("http", "http"), ("https", "tls")])
def test_another_protocol_fails_after_tcp_and_its_words_stay_on_the_node(check, scheme, stage):
    with answering(b"-ERR private words\r\n") as address:
        report = check(f"{scheme}://{address}")
    assert (report["failed_stage"], report["status"], "private" in str(report)) == (stage, None, False)


@pytest.mark.parametrize(("scheme", "stage"), [("http", "http"), ("https", "tls")])
def test_a_silent_server_fails_at_the_stage_that_waits(check, scheme, stage):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert check(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", timeout=1)["failed_stage"] == stage


@pytest.mark.parametrize("tools", [["curl"], ["bash"], []], ids=["curl", "bash", "nc"])
def test_a_port_is_checked_without_sending_anything(check, only, tools):
    only(*tools)
    with socket.create_server(("127.0.0.1", 0)) as server:
        report = check(port=server.getsockname()[1])
        assert report["ok"], report
        with server.accept()[0] as connection:
            assert connection.recv(100) == b""
    assert (report["times_ms"]["tcp"] is not None) == (tools == ["curl"])
    closed = check(port=closed_port())
    assert (closed["failed_stage"], "Connection refused" in closed["message"]) == ("tcp", True)


def test_a_name_that_does_not_resolve_fails_at_dns(check, only):
    said = "curl: (6) Could not resolve host: localhost\n\nresult 000 0.000000 0.000000 0.000000 0.000000 0.012000 "
    stand_ins.install(only(), "curl", f"echo '{said}'; exit 6")  # a real look-up would leave this machine
    report = check(f"http://localhost:{closed_port()}")
    assert (report["failed_stage"], report["times_ms"]) == ("dns", {"dns": 12.0, "tcp": None, "http": None})


def test_a_missing_curl_is_named(check, only):
    only()
    with pytest.raises(Failed, match="here has no curl"):
        check(f"http://127.0.0.1:{closed_port()}")


def test_without_openssl_only_the_certificates_details_are_missing(check, only, authority):
    only("curl")
    with authority.server(lambda _: "ok", days_left=-1) as server:
        report = check(server.url)
    assert (report["failed_stage"], "expired" in report["message"]) == ("tls", True)
    assert report["not_checked"] == ["The certificate: here has no openssl."]
