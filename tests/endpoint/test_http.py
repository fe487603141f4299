"""The HTTP side of /mcp. The protocol's own rules are tested in tests/protocol."""

import http.client
import json
from datetime import timedelta
from ipaddress import ip_network

import pytest
from django.test import Client
from django.utils import timezone

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Switches, Token, Usage
from stardust_mcp.audit.models import Entry
from tests.support.agent import Agent
from tests.support.server import Server

PING = {"jsonrpc": "2.0", "id": 7, "method": "ping"}
CALL = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "list_authorized_resources"}}


@pytest.fixture
def agent(db):
    return Agent()


def test_mcp_is_off_in_a_new_database(db):
    assert Client().post("/mcp", PING, content_type="application/json").status_code == 404


def test_switching_mcp_off_answers_404_even_to_a_valid_token(agent):
    Switches.objects.update(enable_mcp=False)
    assert agent.post(PING).status_code == 404


@pytest.mark.parametrize("accept", ["application/json", "*/*", "text/event-stream", "text/html", ""])
def test_any_accept_header_gets_json(agent, accept):
    reply = agent.post(PING, headers={"Accept": accept})
    assert (reply.status_code, reply["Content-Type"], reply.json()["result"]) == (200, "application/json", {})


def test_a_trailing_slash_is_served_without_a_redirect(agent):
    assert agent.post(PING, path="/mcp/").json()["id"] == 7


@pytest.mark.parametrize("name", ["oauth-authorization-server", "oauth-protected-resource/mcp", "openid-configuration"])
def test_oauth_discovery_is_a_plain_404(db, name):
    reply = Client().get(f"/.well-known/{name}")
    assert (reply.status_code, reply.has_header("Location")) == (404, False)


@pytest.mark.parametrize("method", ["get", "delete", "put"])
def test_other_methods_get_405_with_a_token_and_401_without(agent, method):
    reply = getattr(Client(), method)("/mcp", headers={"Authorization": f"Bearer {agent.secret}"})
    assert (reply.status_code, reply["Allow"]) == (405, "POST")
    assert getattr(Client(), method)("/mcp").status_code == 401


def test_a_notification_gets_202_and_no_body(agent):
    reply = agent.post({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (reply.status_code, reply.content) == (202, b"")


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer sdmcp_wrong", "Basic {}", "{}", "Bearer {} x", "Bearer é"])
def test_a_bad_credential_gets_401(agent, header):
    reply = agent.post(PING, headers={"Authorization": header.format(agent.secret)})
    assert (reply.status_code, reply["WWW-Authenticate"]) == (401, "Bearer")
    assert (reply.json()["id"], reply.json()["error"]["code"]) == (7, -32001)


def test_the_scheme_may_be_in_any_case(agent):
    assert agent.post(PING, headers={"Authorization": f"bearer  {agent.secret} "}).status_code == 200


def test_disabling_expiry_and_reset_hold_from_the_next_call(agent):
    tokens.set_enabled(agent.token, False)
    assert "is disabled" in agent.post(PING).json()["error"]["message"]
    Token.objects.update(enable=True, expire_time=timezone.now() - timedelta(seconds=1))
    assert "has expired" in agent.post(PING).json()["error"]["message"]
    Token.objects.update(expire_time=timezone.now() + timedelta(minutes=1))
    assert agent.post(PING).status_code == 200

    new_secret = tokens.reset(agent.token)
    assert agent.post(PING).status_code == 401
    agent.secret = new_secret
    assert agent.post(PING).status_code == 200


def test_the_secret_is_stored_nowhere(agent):
    agent.post(CALL)
    assert agent.secret not in str([*Token.objects.values(), *Entry.objects.values()])


def test_a_foreign_origin_or_host_is_refused(agent, settings):
    settings.STARDUST_ALLOWED_ORIGINS = ["https://console.example"]
    assert agent.post(PING, headers={"Origin": "https://console.example"}).status_code == 200
    assert agent.post(PING, headers={"Origin": "http://testserver"}).status_code == 200
    assert agent.post(PING, headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert agent.post(PING, headers={"Origin": "null"}).status_code == 403
    assert agent.post(PING, headers={"Host": "elsewhere.example"}).status_code == 400


@pytest.mark.parametrize(
    ("setting", "value", "body", "status"),
    [
        ("STARDUST_MAX_BODY_BYTES", 30, PING, 413),
        ("STARDUST_MAX_JSON_DEPTH", 2, PING | {"params": {"a": [[]]}}, 400),
        ("STARDUST_MAX_BATCH", 2, [PING] * 3, 400),
    ],
)
def test_a_request_past_a_limit_is_refused_with_the_limit(agent, settings, setting, value, body, status):
    assert agent.post(body, revision=None).status_code == 200
    setattr(settings, setting, value)
    reply = agent.post(body, revision=None)
    assert reply.status_code == status
    assert str(value) in reply.json()["error"]["message"]


def test_a_token_may_be_bound_to_addresses(db):
    agent = Agent(networks=["192.0.2.0/24", "2001:db8::/32"])
    statuses = [agent.post(PING, REMOTE_ADDR=each).status_code for each in ("192.0.2.9", "2001:db8::1", "192.0.3.9")]
    assert statuses == [200, 200, 401]


@pytest.mark.parametrize(
    ("proxies", "forwarded", "seen"),
    [
        ([], "192.0.2.1", "127.0.0.1"),
        (["127.0.0.1"], "192.0.2.1", "192.0.2.1"),
        (["127.0.0.1"], "198.51.100.7, 192.0.2.1", "192.0.2.1"),
        (["127.0.0.1", "192.0.2.0/24"], "203.0.113.5, 198.51.100.7, 192.0.2.1", "198.51.100.7"),
        (["127.0.0.1"], "not an address", "127.0.0.1"),
    ],
)
def test_forwarded_addresses_count_only_from_trusted_proxies(agent, settings, proxies, forwarded, seen):
    settings.STARDUST_TRUSTED_PROXIES = [ip_network(each) for each in proxies]
    agent.post(CALL, headers={"X-Forwarded-For": forwarded})
    assert (Usage.objects.get().last_ip, Entry.objects.last().caller_ip) == (seen, seen)


def test_the_rate_limit_answers_429_and_starts_again_after_a_minute(db):
    agent = Agent(rate=2)
    replies = [agent.post(CALL) for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert 1 <= int(replies[-1]["Retry-After"]) <= 60
    assert "2 calls a minute" in replies[-1].json()["error"]["message"]
    assert Agent(rate=2).post(CALL).status_code == 200

    Usage.objects.update(minute=Usage.objects.get(token=agent.token).minute - 61)
    assert agent.post(CALL).status_code == 200


def test_a_batch_counts_as_its_calls(db):
    assert Agent(rate=2).post([CALL] * 3, revision=None).status_code == 429


def test_a_rate_of_zero_lifts_the_servers_limit(db, settings):
    settings.STARDUST_RATE_LIMIT = 1
    unlimited, ordinary = Agent(rate=0), Agent()
    assert [unlimited.post(PING).status_code for _ in range(2)] == [200, 200]
    assert [ordinary.post(PING).status_code for _ in range(2)] == [200, 429]


def post(server, agent, body, headers=None):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", "/mcp", body, {"Authorization": f"Bearer {agent.secret}", **(headers or {})})
    return connection.getresponse()


def test_gunicorn_serves_a_chunked_body(server, agent):
    text = json.dumps(PING).encode()
    assert json.load(post(server, agent, iter([text[:9], text[9:]])))["result"] == {}


@pytest.mark.parametrize("chunked", [False, True])
def test_gunicorn_takes_a_body_of_the_limit_and_refuses_a_larger_one(server, agent, settings, chunked):
    def status(size):
        body = json.dumps(PING).encode().ljust(size)
        return post(server, agent, iter([body]) if chunked else body).status

    assert status(settings.STARDUST_MAX_BODY_BYTES) == 200
    assert status(settings.STARDUST_MAX_BODY_BYTES + 1) == 413


@pytest.mark.slow
def test_a_public_address_admits_its_own_host_and_origin_and_no_other(agent):
    public = "https://stardust.example"  # only in headers, as a TLS proxy would send them

    with Server("--no-worker", STARDUST_URL=public) as server:

        def status(**headers):
            return post(server, agent, json.dumps(PING), {"X-Forwarded-Proto": "https", **headers}).status

        assert status(Host="stardust.example", Origin=public) == 200
        assert status(Origin=public) == 200  # a proxy that does not pass the host on
        assert status(Host="stardust.example", Origin="https://elsewhere.example") == 403
        assert status(Host="elsewhere.example") == 400
