"""An agent with a token, which calls /mcp through Django's whole stack but without a socket."""

import itertools
import json

from django.test import Client

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Grant, Switches, Token
from stardust_mcp.access.scope import ALL, GrantType, Level

_numbers = itertools.count(1)


class Refused(Exception):
    def __init__(self, error):
        super().__init__(f"{error['kind']}: {error['message']}")
        self.error = error
        self.code, self.kind, self.message = error["code"], error["kind"], error["message"]


class Agent:
    """`Agent(node, project, level="shell")`. A grant is a row, or "project", "node" or "app" for all of the type."""

    def __init__(self, *grants, level="read", name=None, **token_fields):
        Switches.objects.get_or_create(pk=1, defaults={"enable_mcp": True})
        self._client = Client()
        self.token = Token(name=name or f"agent-{next(_numbers)}", **token_fields)
        self.secret = tokens.issue(self.token, [_grant(each, level) for each in grants])

    @classmethod
    def with_everything(cls, level="shell", **token_fields):
        return cls(*GrantType.values, level=level, **token_fields)

    def grant(self, what, level="read"):
        grant = _grant(what, level)
        grant.token = self.token
        grant.save()
        return grant

    def post(self, body, *, path="/mcp", revision="2025-11-25", headers=None, **extra):
        sent = {"Authorization": f"Bearer {self.secret}"} | ({"MCP-Protocol-Version": revision} if revision else {})
        data = body if isinstance(body, bytes | str) else json.dumps(body)
        return self._client.post(path, data, content_type="application/json", headers=sent | (headers or {}), **extra)

    def rpc(self, method, params=None, **options):
        return self.post({"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}, **options)

    def result(self, tool, /, **arguments):
        """The MCP result as it is."""
        reply = self.rpc("tools/call", {"name": tool, "arguments": arguments}).json()
        if "error" in reply:
            raise Refused({"kind": None, **reply["error"], **reply["error"].get("data", {})})
        return reply["result"]

    def tool(self, tool, /, **arguments):
        """The result's data. A failure is raised as Refused."""
        result = self.result(tool, **arguments)
        data = result["structuredContent"]
        if result.get("isError") and isinstance(data.get("error"), dict):
            raise Refused(data["error"])
        return data

    def invoke(self, action, /, **params):
        return self.tool("invoke_action", action_name=action, params=params)

    def refusal(self, action, /, **params):
        try:
            result = self.invoke(action, **params)
        except Refused as refused:
            return refused
        raise AssertionError(f"{action} was not refused: {result}")


def _grant(what, level):
    kind, pk = (what, ALL) if isinstance(what, str) else (what.resource_type, what.pk)
    return Grant(resource_type=kind, resource_id=pk, level=Level[level.upper()])
