"""OAuth against gunicorn: the official client, Chromium, requests at once, and a restore."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import anyio
import httpx2
import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.utils import timezone
from mcp import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client
from oauth2_provider.models import AccessToken
from playwright.sync_api import expect

from stardust_mcp.access.models import Token
from stardust_mcp.oauth.models import TokenPair
from tests.oauth.flow import OAuthClient, allow_at, query_of
from tests.support import official, rows
from tests.support.agent import Agent
from tests.support.browser import PATIENCE_MS
from tests.support.listener import Listener
from tests.support.machine import Machine
from tests.support.server import ADMIN_PASSWORD

pytestmark = pytest.mark.slow

SEARCH = {"action_name": "node_search", "params": {"keyword": "web"}}


def post(server, path, **options):
    return httpx2.post(server.url + path, timeout=60, trust_env=False, **options)


def ping(server, access_token, **headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    return post(server, "/mcp/oauth", json=body, headers={"Authorization": f"Bearer {access_token}", **headers})


def test_the_official_client_registers_consents_calls_and_refreshes(oauth_server, operator):
    rows.local_node("web-1")

    def use_browser(url):
        httpx2.get(allow_at(url, operator), trust_env=False)  # the client's own listener

    async def main():
        async with anyio.create_task_group() as browser:

            async def open_url(url):
                browser.start_soon(anyio.to_thread.run_sync, use_browser, url)

            async with (
                httpx2.AsyncClient(auth=BrowserAuth("Python", open_url=open_url), timeout=60, trust_env=False) as http,
                Client(streamable_http_client(f"{oauth_server.url}/mcp/oauth", http_client=http)) as client,
            ):
                before = await client.call_tool("invoke_action", SEARCH)
                AccessToken.objects.update(expires=timezone.now() - timedelta(seconds=1))
                return before, await client.call_tool("invoke_action", SEARCH)

    results = anyio.run(main)

    assert ["web-1" in result.content[0].text for result in results] == [True, True]
    assert Token.objects.get().name.startswith("Python for operator")
    assert TokenPair.objects.count() == 2


def test_the_official_client_with_a_bearer_token_is_served_as_ever(oauth_server):
    with official.connect(oauth_server, Agent(rows.local_node("web-1")).secret) as client:
        assert "web-1" in str(client.invoke("node_search", keyword="web"))


def test_at_once_a_code_works_once_and_a_refresh_token_for_every_window(oauth_server, registered, operator):
    code = query_of(allow_at(oauth_server.url + registered.url(), operator))["code"]

    def all_at_once(fields):
        with ThreadPoolExecutor(6) as pool:
            return list(pool.map(lambda _: post(oauth_server, "/o/token", data=fields), range(6)))

    exchanged = sorted(all_at_once(registered.exchange_fields(code)), key=lambda reply: reply.status_code)
    assert [reply.status_code for reply in exchanged] == [200, *[400] * 5]
    fields = {"grant_type": "refresh_token", "client_id": registered.id}
    refreshed = all_at_once(fields | {"refresh_token": exchanged[0].json()["refresh_token"]})
    assert [ping(oauth_server, reply.json()["access_token"]).status_code for reply in refreshed] == [200] * 6


def test_a_call_waits_as_on_mcp(oauth_server, registered, operator):
    rows.local_node("web-1", upgrade_channels={"security": "true"})
    code = query_of(allow_at(oauth_server.url + registered.url(), operator, level=2, approval=2))["code"]
    access_token = post(oauth_server, "/o/token", data=registered.exchange_fields(code)).json()["access_token"]

    with official.connect(oauth_server, access_token, path="/mcp/oauth") as client:
        held = client.invoke("node_upgrade", node_id="web-1", channel="security")["error"]
        assert client.invoke("approval_get", approval_id=held["approval_id"], timeout=1)["status"] == "pending"


def test_a_restored_server_behind_a_proxy_takes_the_same_tokens(registered, operator, settings, run, tmp_path):
    public = settings.STARDUST_URL = "https://stardust.example"
    registered.connect(operator)
    assert run("backup", tmp_path / "backup.zip").code == 0
    new = Machine(tmp_path / "home", STARDUST_OAUTH=1, STARDUST_URL=public)
    new.run("restore", tmp_path / "backup.zip")
    proxied = {"X-Forwarded-Proto": "https"}
    fields = {"grant_type": "refresh_token", "client_id": registered.id, "refresh_token": registered.refresh_token}

    with new.serve("--no-worker", "--workers", "1") as restored:
        fresh = post(restored, "/o/token", data=fields, headers=proxied).json()["access_token"]
        assert [ping(restored, each).status_code for each in (registered.access_token, fresh)] == [200, 200]
        assert f'resource_metadata="{public}/' in ping(restored, "wrong").headers["WWW-Authenticate"]


def test_a_person_logs_in_and_consents_in_chromium(browser, oauth_server, oauth_on, shop, admin_user):
    admin_user.password = PBKDF2PasswordHasher().encode(ADMIN_PASSWORD, "test-salt", iterations=1)
    admin_user.save()
    rows.local_node("control", project=rows.project("bank"))
    with Listener(lambda heard: "Connected") as callback, browser.new_context(base_url=oauth_server.url) as context:
        client = OAuthClient(redirect_uri=f"{callback.url}/back", redirect_uris=[f"{callback.url}/back"])
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto(client.url())
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", ADMIN_PASSWORD)
        page.press("[name=password]", "Enter")

        expect(page.locator("dl")).to_contain_text(f"127.0.0.1:{callback.port}")
        expect(page.get_by_role("radio", name="read")).to_be_checked()
        expect(page.get_by_text("Shell on a local node")).to_be_hidden()
        page.get_by_role("radio", name="shell").check()
        expect(page.get_by_text("Shell on a local node")).to_be_visible()
        page.get_by_role("button", name="Allow").click()
        expect(page.get_by_text("Pick at least one project")).to_be_visible()
        page.get_by_role("checkbox", name="shop").check()
        page.get_by_role("button", name="Allow").click()
        page.wait_for_url(f"{callback.url}/back?*")
        code = query_of(page.url)["code"]

    access_token = post(oauth_server, "/o/token", data=client.exchange_fields(code)).json()["access_token"]
    assert ping(oauth_server, access_token).status_code == 200
    assert [str(grant) for grant in client.token.grants.all()] == ["shell on project shop"]
