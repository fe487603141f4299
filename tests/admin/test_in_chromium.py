"""A person in Chromium and the official MCP client, against the real gunicorn and a real sshd."""

import asyncio
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult
from playwright.sync_api import expect

from stardust_mcp.access.models import Token
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import require
from tests.support.server import ADMIN_PASSWORD

FIVE_TOOLS = ["get_resource", "invoke_action", "list_actions", "list_authorized_resources", "search_resources"]
PHONE = {"width": 360, "height": 740}


class OfficialClient:
    """Connects anew for each request, in a thread, since Playwright holds this one's event loop."""

    def __init__(self, url, headers, **options):
        self._url, self._headers, self._options = url, headers, options
        self.statuses = []

    def tools(self):
        return sorted(tool.name for tool in self._ask(lambda client: client.list_tools()).tools)

    def run(self, node, command, **further):
        params = {"node_id": node.name, "command": command, "timeout": 60}
        arguments = {"action_name": "node_send_command", "params": params, **further}
        return self._ask(lambda client: client.call_tool("invoke_action", arguments)).structured_content

    def _ask(self, question):
        async def note(response):
            self.statuses.append(response.status_code)

        async def ask():
            http = httpx2.AsyncClient(
                headers=self._headers, timeout=90, event_hooks={"response": [note]}, trust_env=False
            )
            async with http, Client(streamable_http_client(self._url, http_client=http), **self._options) as client:
                return await question(client)

        return in_thread(ask())


def in_thread(coroutine):
    with ThreadPoolExecutor(1) as threads:
        return threads.submit(asyncio.run, coroutine).result()


def issue_for(page, node, level):
    page.get_by_role("link", name="Issue a token").click()
    page.get_by_label("Name").fill("contractor")
    page.get_by_label("1 day").check()
    page.locator("#id_nodes + .select2 [type=search]").press_sequentially(node.name[2:])
    page.locator(".select2-results").get_by_role("option", name=node.name).click()
    page.get_by_label("Level on nodes").select_option(label=level)
    page.get_by_role("button", name="Issue").click()
    return page.locator("#secret pre").inner_text()


def snippet(page, client):
    page.get_by_role("tab", name=client).click()
    return page.get_by_role("tabpanel", name=client).locator("pre").inner_text()


@pytest.mark.parametrize("mode", [{}, {"mode": "legacy"}], ids=["default", "legacy"])
def test_an_issued_token_runs_a_command_on_its_node_alone_until_it_is_disabled(page, server, worker, sshd, mode):
    mine, other = rows.ssh_node(sshd, "web-1"), rows.ssh_node(sshd, "db-1")
    Agent()  # switches MCP on
    secret = issue_for(page, mine, "shell")
    client = OfficialClient(f"{server.url}/mcp", {"Authorization": f"Bearer {secret}"}, **mode)

    assert client.tools() == FIVE_TOOLS
    assert client.run(mine, 'echo "${SSH_CONNECTION##* }"')["reply"] == f"{sshd.port}\n"
    assert client.run(other, "hostname")["error"]["kind"] == "forbidden"

    page.locator("#nav-sidebar-apps").get_by_role("link", name="Audit").click()
    calls = page.get_by_role("row").filter(has_text="node_send_command")
    expect(calls).to_have_count(2)
    for row, parts in zip(calls.all(), [("denied", "db-1", "hostname"), ("ok", "web-1", "echo")], strict=True):
        assert all(part in row.inner_text() for part in ("contractor", *parts))

    page.locator("#nav-sidebar-apps").get_by_role("link", name="Tokens").click()
    page.get_by_role("link", name="contractor").click()
    page.get_by_role("button", name="Disable").click()
    expect(page.get_by_text("contractor is disabled")).to_be_visible()
    with pytest.raises(ExceptionGroup):
        client.run(mine, "hostname")
    assert client.statuses[-1] == 401


def test_each_configuration_on_the_secrets_page_connects(page, server):
    Agent()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    secret = issue_for(page, rows.local_node("web-1"), "read")

    page.locator("#secret").get_by_role("button", name="Copy").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == secret

    cursor = json.loads(snippet(page, "Cursor"))["mcpServers"]["stardust"]
    assert OfficialClient(cursor["url"], cursor["headers"]).tools() == FIVE_TOOLS
    assert json.loads(snippet(page, "VS Code"))["servers"]["stardust"] == {"type": "http", **cursor}
    assert shlex.split(snippet(page, "Claude Code"))[-3:] == [
        cursor["url"],
        "--header",
        f"Authorization: Bearer {secret}",
    ]

    async def tools_through(bridge):
        async with Client(StdioServerParameters(**bridge)) as client:
            return sorted(tool.name for tool in (await client.list_tools()).tools)

    bridge = json.loads(snippet(page, "Claude Desktop"))["mcpServers"]["stardust"]
    installed = str(Path(sys.executable).with_name(bridge["command"]))
    assert in_thread(tools_through(bridge | {"command": installed})) == FIVE_TOOLS

    path = {"PATH": str(Path(require("curl")).parent)}
    listed = subprocess.run(snippet(page, "curl"), shell=True, env=path, capture_output=True, check=True).stdout
    assert "web-1" in json.loads(listed)["result"]["content"][0]["text"]


def test_reloading_the_page_of_a_reset_secret_does_not_reset_it_again_even_before_it_has_loaded(page):
    token = Agent().token
    page.goto(f"/admin/access/token/{token.pk}/change/")
    page.route("**/alpine.js", lambda _left_unanswered: None, times=1)
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Reset secret").dispatch_event("click")  # a real click would wait for the load
    page.locator("#secret [data-copy]").wait_for(state="attached")
    secret = page.locator("#secret pre").inner_text()
    assert page.evaluate("document.readyState") != "complete"

    page.reload()

    assert secret not in page.content()
    assert token.prefix != Token.objects.get().prefix == secret[:10]


def test_choosing_shell_warns_of_a_local_node_before_the_token_is_issued(page):
    rows.local_node("this-machine")
    page.goto("/admin/access/token/add/")
    warning = page.get_by_text("control of the platform")

    expect(warning).to_be_hidden()
    page.get_by_label("Level on projects").select_option(label="shell")
    expect(warning).to_contain_text("this-machine")


def test_a_call_is_approved_on_a_phone_though_the_client_declines_every_question(page, server, worker, tmp_path):
    node, marker, questions = rows.local_node("web-1"), tmp_path / "marker", []
    command = f"echo ran >> {marker} # {'x' * 300}\u202e"

    async def decline(_context, question):
        questions.append(question)
        return ElicitResult(action="decline")

    headers = {"Authorization": f"Bearer {Agent(node, level='shell', approval=3, name='night-shift').secret}"}
    client = OfficialClient(f"{server.url}/mcp", headers, elicitation_callback=decline)
    held = client.run(node, command, reason="The disk is full.")["error"]
    assert (held["kind"], marker.exists()) == ("approval_required", False)

    page.context.clear_cookies()
    page.set_viewport_size(PHONE)
    page.goto(held["url"])
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", ADMIN_PASSWORD)
    page.press("[name=password]", "Enter")
    for part in ("night-shift asks", "web-1", "The disk is full.", command.replace("\u202e", "⟨U+202E⟩")):
        expect(page.locator("#content")).to_contain_text(part)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("decided by admin")).to_be_visible()

    assert client.run(node, command)["status"] == "done"
    assert client.run(node, command)["error"]["kind"] == "approval_required"
    assert (marker.read_text(), questions) == ("ran\n", [])
