"""Callers that wait on a real server, each on a socket of its own."""

import http.client
import json
from contextlib import ExitStack, closing

from tests.support.load import post, send
from tests.support.programs import eventually

HOUSE = {"STARDUST_EXTRA_APPS": "tests.waiting.house"}
FOR_EVER = 600  # longer than a test's socket waits, so only a wake-up brings the answer
LONGEST_POLL = 25


class Callers(ExitStack):
    """For a server with one web worker and the actions of `HOUSE`. Leaving the block hangs up on all."""

    def __init__(self, server, observer):
        super().__init__()
        self.server, self._observer = server, observer

    def count(self, which="parked"):
        return post(self.server, self._observer, "house_parked")[1].get(which)

    def wait_for_parked(self, count):
        eventually(lambda: self.count() == count)

    def send(self, secret, action, **params):
        return self.enter_context(closing(send(self.server, secret, action, **params)))

    def park(self, secret, action, **params):
        """Returns once the call is parked."""
        return self._parked(lambda: self.send(secret, action, **{"timeout": FOR_EVER} | params))

    def request(self, method, path, secret, body=None, headers=None, timeout=120):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=timeout)
        self.enter_context(closing(connection))
        sent = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json", **(headers or {})}
        connection.request(method, path, body and json.dumps(body), sent)
        return connection

    def poll_config(self, program):
        """Its socket gives up before the server would answer unwoken."""
        path, held = f"/api/v1/config?wait={LONGEST_POLL}", {"If-None-Match": program.get("config")["ETag"]}
        return self.request("GET", path, program.secret, headers=held, timeout=LONGEST_POLL - 5)

    def park_config_poll(self, program):
        return self._parked(lambda: self.poll_config(program))

    def park_command_poll(self, program, client="a"):
        path, body = "/api/v1/commands/poll", {"client": client, "wait": LONGEST_POLL}
        return self._parked(lambda: self.request("POST", path, program.secret, body, timeout=LONGEST_POLL - 5))

    def _parked(self, start):
        before, connection = self.count(), start()
        self.wait_for_parked(before + 1)
        return connection


def reply_to(connection):
    """The status and the JSON."""
    response = connection.getresponse()
    return response.status, json.loads(response.read() or "null")


def result_of(connection):
    return reply_to(connection)[1]["result"]["structuredContent"]


def tool_call(action, id=1, meta=None, **params):
    call = {"name": "invoke_action", "arguments": {"action_name": action, "params": params}}
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call | ({"_meta": meta} if meta else {})}


def queue_command(agent):
    """Its id. Without a worker it stays `ready`."""
    return agent.invoke("node_send_command", node_id="local", command="true", timeout=0)["command_id"]


def cancel_command(agent, command_id):
    agent.invoke("node_cancel_command", command_id=command_id, timeout=0)


def publish(agent, app):
    agent.invoke("config_set", app_id=app.pk, configs={"GREETING": "hello"}, publish=True)
