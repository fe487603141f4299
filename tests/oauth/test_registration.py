"""Dynamic registration."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from oauth2_provider.models import Application

from stardust_mcp.oauth import config, registration
from stardust_mcp.oauth.models import Registration
from tests.oauth.flow import CALLBACK, OAuthClient, register
from tests.oauth.shapes import SHAPES, metadata_of

pytestmark = pytest.mark.usefixtures("oauth_on")


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.slow
def test_a_well_known_client_registers_and_calls(operator, name):
    client = OAuthClient(redirect_uri=SHAPES[name][0], **metadata_of(name)).connect(operator)

    assert client.call().status_code == 200
    assert client.registration["grant_types"] == ["authorization_code", "refresh_token"]
    assert client.registration["token_endpoint_auth_method"] == "none"


def test_a_redirect_uri_that_is_unsafe_or_ambiguous_is_refused(client):
    for uri in [
        "http://agent.example/callback",
        "http://localhost.agent.example/",
        "javascript://agent.example/%0aalert(1)",
        "https://good.example@agent.example/",
        "https://agent.example\\.good.example/",
        "https://agent.example/a https://other.example/",
        "https://agent.example/#fragment",
        "https://agent.example:99999/",
        "https://\u0430gent.example/",
        "https:///callback",
        "https://[",
        "",
    ]:
        reply = register(client, redirect_uris=[uri])
        assert (reply.status_code, reply.json()["error"]) == (400, "invalid_redirect_uri"), uri
    assert not Application.objects.exists()


def test_another_apps_scheme_is_left_out_until_it_is_allowed(settings):
    uris = [CALLBACK, "com.example.agent:/callback"]
    assert register(redirect_uris=uris).json()["redirect_uris"] == [CALLBACK]
    settings.OAUTH2_PROVIDER = config.toolkit_settings("", ["com.example.agent"], fetches_documents=True)
    assert register(redirect_uris=uris).json()["redirect_uris"] == uris


def test_bad_metadata_gets_an_error_that_names_it(client):
    for metadata in [
        {"grant_types": ["client_credentials"]},
        {"grant_types": "authorization_code"},
        {"redirect_uris": [1]},
        {"redirect_uris": None},
        {"redirect_uris": [f"{CALLBACK}/{number}" for number in range(11)]},
        {"client_name": ["x"]},
    ]:
        assert next(iter(metadata)) in register(client, **metadata).json()["error_description"]
    for body in (b"[]", b"\xff", b"[" * 10_000):
        assert client.post("/o/register", body, content_type="application/json").status_code == 400
    assert register(client, client_name="x" * 20_000).status_code == 413
    assert register(client, client_name="\0\ud800" * 100, token_endpoint_auth_method=[1]).status_code == 201


@pytest.mark.slow
def test_it_is_limited_by_address_and_in_all(monkeypatch, operator):
    monkeypatch.setattr(registration, "MAX_PER_ADDRESS", 2)
    monkeypatch.setattr(registration, "MAX_IN_ALL", 3)
    here, elsewhere = Client(), Client(REMOTE_ADDR="192.0.2.1")
    OAuthClient().connect(operator)  # does not count

    assert [register(http).status_code for http in [here] * 3 + [elsewhere] * 2] == [201, 201, 429, 201, 429]
    assert Application.objects.count() == 4
    Registration.objects.update(time=timezone.now() - timedelta(minutes=61))
    assert register(here).status_code == 201
