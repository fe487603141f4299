"""The official MCP client over HTTP, for tests that are not async."""

from contextlib import asynccontextmanager, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def over_http(server, secret, path="/mcp", **options):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {secret}"}, timeout=150, trust_env=False) as http,
        Client(streamable_http_client(server.url + path, http_client=http), **options) as client,
    ):
        yield client


class Connected:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tool_names(self):
        return [tool.name for tool in self._portal.call(self._client.list_tools).tools]

    def result(self, tool, /, **arguments):
        return self._portal.call(self._client.call_tool, tool, arguments)

    def invoke(self, action, /, **params):
        """The result's data, or {"error": …}."""
        return self.result("invoke_action", action_name=action, params=params).structured_content


@contextmanager
def connect(server, secret, **options):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(over_http(server, secret, **options)) as client,
    ):
        yield Connected(portal, client)
