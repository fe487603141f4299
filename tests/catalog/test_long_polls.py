"""How many polls may wait, and what ends one."""

import gc
import http.client
import json
import socket
import weakref
from contextlib import closing

import pytest
from django.test import RequestFactory
from django.urls import resolve

from stardust_mcp.catalog.api import polling
from stardust_mcp.catalog.commands import pollers
from stardust_mcp.catalog.models import AppSecret
from stardust_mcp.core import parking
from stardust_mcp.core.parking import CLIENT_KEY, Client
from stardust_mcp.core.waiting import waiting_slot
from stardust_mcp.protocol.resumable import finish
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually


def test_long_polls_leave_half_of_the_waiting_calls_to_tokens(program, settings, monkeypatch):
    settings.STARDUST_MAX_WAITING = 2
    agent, seen = Agent(rows.local_node(), level="shell"), []

    def while_one_waits(_news, _seconds):
        seen.append(program.post("commands/poll", client="b", wait=5))
        seen.append(program.post("commands/poll", client="b"))
        seen.append(agent.invoke("node_send_command", node_id="local", command="true", timeout=1)["status"])

    monkeypatch.setattr(polling, "wait_until", while_one_waits)
    program.post("commands/poll", client="a", wait=5)

    assert [seen[0].status_code, seen[0]["Retry-After"], seen[1].status_code, seen[2]] == [429, "5", 200, "ready"]


def test_long_polls_count_against_the_cap_that_tokens_share(program, settings):
    settings.STARDUST_MAX_WAITING = 2
    with waiting_slot("token-1"), waiting_slot("token-2"):
        assert program.post("commands/poll", client="a", wait=5).status_code == 429


def test_a_secret_revoked_during_a_long_poll_gets_no_news(program, monkeypatch):
    monkeypatch.setattr(polling, "wait_until", lambda *_: AppSecret.objects.all().delete())

    assert program.post("commands/poll", client="a", wait=5).status_code == 401


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("GET", "/api/v1/config?wait=25", ""), ("POST", "/api/v1/commands/poll", '{"client": "a", "wait": 25}')],
)
def test_a_parked_poll_keeps_no_request_and_refuses_a_revoked_secret(app, program, monkeypatch, method, path, body):
    headers = {"Authorization": f"Bearer {program.secret}", "If-None-Match": f'"{app.pk}-0"'}
    request = RequestFactory().generic(method, path, body, "application/json", headers=headers)
    request.META[CLIENT_KEY] = Client()
    rest, kept = resolve(request.path).func(request).rest, weakref.ref(request)
    next(rest)

    del request
    gc.collect()
    assert kept() is None

    AppSecret.objects.all().delete()
    monkeypatch.setattr(parking, "_stopping_since", 0)  # ends the wait
    response = finish(rest)
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")
    assert "revoked" in json.loads(response.content)["detail"]


def test_an_app_that_restarts_loses_no_command_to_the_poll_that_it_left(server, app, program):
    agent = Agent(app, level="operate")
    headers = {"Authorization": f"Bearer {program.secret}", "Content-Type": "application/json"}
    with closing(http.client.HTTPConnection("127.0.0.1", server.port)) as before_the_restart:
        before_the_restart.request("POST", "/api/v1/commands/poll", json.dumps({"client": "a", "wait": 25}), headers)
        eventually(pollers(app).exists)

    agent.invoke("app_send_command", app_id=app.pk, command="flush", timeout=0)
    server.settle()

    assert [order["command"] for order in program.poll("a")] == ["flush"]


def test_a_poll_stops_waiting_when_its_app_hangs_up(program, monkeypatch):
    (ours, theirs), over = socket.socketpair(), []

    def hang_up_meanwhile(done, _seconds):
        over.append(bool(done()))
        theirs.sendall(b"GET")  # the start of its next request, which is left for gunicorn to read
        over.append(bool(done()))
        assert ours.recv(3) == b"GET"
        theirs.close()
        over.append(bool(done()))

    monkeypatch.setattr(polling, "wait_until", hang_up_meanwhile)
    program.http.defaults["gunicorn.socket"] = ours
    with ours:
        program.post("commands/poll", client="a", wait=5)

    assert over == [False, False, True]
