"""Which routes exist, and what they say."""

import pytest
from django.contrib import admin
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from stardust_mcp.access.models import Switches
from stardust_mcp.oauth import config
from stardust_mcp.oauth.doctor import oauth
from tests.oauth.flow import RESOURCE, choices, query_of
from tests.support.agent import Agent

RESOURCE_METADATA = "/.well-known/oauth-protected-resource/mcp/oauth"
SERVER_METADATA = "/.well-known/oauth-authorization-server/o"
ROOT_PATHS = ["oauth-authorization-server", "oauth-protected-resource", "oauth-protected-resource/mcp"]


def publish_at(settings, url):
    settings.STARDUST_URL = url
    settings.OAUTH2_PROVIDER = config.toolkit_settings(url, [], fetches_documents=True)


def test_mcp_and_the_root_paths_answer_alike_with_oauth_on_and_off(switch_oauth):
    secret = Agent().secret

    def replies():
        http, body = Client(), {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
        for bearer in (secret, "sdmcp_wrong", ""):
            yield http.post("/mcp", body, "application/json", headers={"Authorization": f"Bearer {bearer}"})
        for name in [*ROOT_PATHS, "oauth-authorization-server/mcp", "openid-configuration"]:
            yield http.get(f"/.well-known/{name}")
        yield from map(http.post, ("/register", "/token", "/authorize"))

    off = [(reply.status_code, reply.serialize()) for reply in replies()]
    switch_oauth(True)

    assert [(reply.status_code, reply.serialize()) for reply in replies()] == off
    assert [status for status, _ in off] == [200, 401, 401, *[404] * 8]


def test_no_route_exists_while_it_is_off(shop, client):
    for path in ("/mcp/oauth", RESOURCE_METADATA, SERVER_METADATA, "/o/authorize", "/o/token", "/o/register"):
        assert (client.get(path).status_code, client.post(path).status_code) == (404, 404), path


def test_the_toolkit_adds_no_page_of_its_own(oauth_on, admin_client):
    assert [model for model in admin.site._registry if "oauth" in model._meta.app_label] == []
    for path in ("applications/", "authorized_tokens/", "introspect/", "device-authorization/", "register/x/"):
        assert admin_client.get(f"/o/{path}").status_code == 404


def test_the_401_leads_to_the_authorization_server(oauth_on, shop, client):
    refused = client.post("/mcp/oauth")
    resource, server = client.get(RESOURCE_METADATA).json(), client.get(SERVER_METADATA).json()

    assert refused.status_code == 401
    challenge = f'Bearer resource_metadata="http://testserver{RESOURCE_METADATA}", scope="mcp"'
    assert refused["WWW-Authenticate"] == challenge
    assert (resource["resource"], resource["authorization_servers"]) == (RESOURCE, [server["issuer"]])
    assert server["issuer"] == "http://testserver/o"
    assert server["code_challenge_methods_supported"] == ["S256"]
    assert server["grant_types_supported"] == ["authorization_code", "refresh_token"]
    assert server["scopes_supported"] == ["mcp", "offline_access"]


def test_behind_a_proxy_every_url_is_the_public_one(registered, operator, settings, client):
    publish_at(settings, "https://Stardust.example:443")
    public = "https://stardust.example"

    server = client.get(SERVER_METADATA).json()
    back = operator.client.post(registered.url(resource=f"{public}/mcp/oauth"), choices())["Location"]

    assert f'"{public}{RESOURCE_METADATA}"' in client.post("/mcp/oauth")["WWW-Authenticate"]
    assert client.get(RESOURCE_METADATA).json()["resource"] == f"{public}/mcp/oauth"
    assert client.get(RESOURCE_METADATA).json()["authorization_servers"] == [f"{public}/o"]
    assert server["issuer"] == query_of(back)["iss"] == f"{public}/o"
    endpoints = {value for key, value in server.items() if key.endswith("_endpoint")}
    assert endpoints == {f"{public}/o/{name}" for name in ("authorize", "token", "revoke", "register")}


def test_the_endpoint_keeps_the_rules_of_mcp(connected):
    assert connected.call(headers={"Origin": "https://other.example"}).status_code == 403
    assert connected.call(headers={"Host": "other.example"}).status_code == 400
    Switches.objects.update(enable_mcp=False)
    assert [connected.call(bearer=each).status_code for each in (None, "wrong")] == [404, 404]


def test_what_doctor_says(connected, settings):
    assert oauth()[0] == "ok"
    settings.STARDUST_URL = "http://stardust.example"
    assert oauth()[0] == "failure"
    settings.STARDUST_URL = "https://stardust.example"
    assert "1 tokens were made by consent for another URL" in oauth()[1]
    settings.STARDUST_OAUTH = False
    assert oauth()[0] == "warning"
    connected.token.delete()
    assert oauth() == ("ok", "It is off (STARDUST_OAUTH).")


@pytest.mark.parametrize("scheme", ["javascript", "zed://", "Zed"])
def test_a_scheme_that_is_no_apps_stops_the_start(scheme):
    with pytest.raises(ImproperlyConfigured, match="STARDUST_OAUTH_SCHEMES"):
        config.toolkit_settings("", [scheme], fetches_documents=True)
