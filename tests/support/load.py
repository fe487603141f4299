"""Calls over real sockets, one at a time or as a steady load."""

import http.client
import itertools
import json
import threading
from contextlib import closing

from tests.support.programs import eventually


def send(server, secret, action, **params):
    """The connection, with the call sent and its reply unread."""
    call = {"name": "invoke_action", "arguments": {"action_name": action, "params": params}}
    headers = {"Authorization": f"Bearer {secret}", "MCP-Protocol-Version": "2025-11-25"}
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    connection.request("POST", "/mcp", body, headers)
    return connection


def post(server, secret, action, **params):
    """The HTTP status, and the result's data or the error."""
    with closing(send(server, secret, action, **params)) as connection:
        response = connection.getresponse()
        reply = json.load(response)
    return response.status, reply["result"]["structuredContent"] if "result" in reply else {"error": reply["error"]}


class Load:
    """Searches, each for a keyword of its own, until the block ends."""

    def __init__(self, server, secret, threads=4):
        self.answered, self.errors, self.broken = [], [], 0
        self._stop = threading.Event()
        numbers = itertools.count()
        self._threads = [threading.Thread(target=self._call, args=(server, secret, numbers)) for _ in range(threads)]

    def _call(self, server, secret, numbers):
        while not self._stop.wait(0.005):
            keyword = f"call-{next(numbers)}"
            try:
                status, data = post(server, secret, "node_search", keyword=keyword)
            except (OSError, http.client.HTTPException):
                self.broken += 1
                continue
            if "error" in data:
                self.errors.append((status, data["error"]["message"]))
            else:
                self.answered.append(keyword)

    def wait_for_more(self, calls=30):
        goal = len(self.answered) + calls
        eventually(lambda: len(self.answered) >= goal)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()
