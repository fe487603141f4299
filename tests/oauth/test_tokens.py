"""Codes, access tokens and refresh tokens."""

import base64
from datetime import timedelta

import pytest
from django.apps import apps
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, Grant, RefreshToken

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Token
from stardust_mcp.audit.models import Entry
from stardust_mcp.oauth import validator
from stardust_mcp.oauth.models import Registration, TokenPair
from stardust_mcp.oauth.tasks import prune_oauth
from tests.oauth.flow import RESOURCE, OAuthClient
from tests.support import rows
from tests.support.agent import Agent


def ago(**span):
    return timezone.now() - timedelta(**span)


def error_of(reply):
    assert reply.status_code in (400, 401), reply.text
    return reply.json()["error"]


def test_a_code_works_once_and_only_as_it_was_asked_for(registered, operator):
    code = registered.code_from(operator)

    for changes, error in [
        ({"code_verifier": "x" * 43}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"redirect_uri": "http://localhost:4001/callback"}, "invalid_request"),
        ({"client_id": OAuthClient().id}, "invalid_grant"),
        ({"client_id": "unknown"}, "invalid_client"),
        ({"client_id": None}, "invalid_client"),
        ({"resource": "https://other.example/mcp/oauth"}, "invalid_target"),
        ({"code": "\0"}, "invalid_request"),
        ({"grant_type": "password"}, "unsupported_grant_type"),
        ({"grant_type": "urn:ietf:params:oauth:grant-type:device_code"}, "unsupported_grant_type"),
    ]:
        assert error_of(registered.exchange(code, **changes)) == error, changes
    assert not AccessToken.objects.exists()
    assert registered.exchange(code, resource=RESOURCE, refresh_token_instance="x").status_code == 200
    assert error_of(registered.exchange(code)) == "invalid_grant"


@pytest.mark.slow
def test_a_code_expires_and_its_token_is_removed(connected, operator):
    kept, code = connected.token, connected.code_from(operator)
    Grant.objects.update(expires=ago(minutes=2))

    assert error_of(connected.exchange(code)) == "invalid_grant"
    prune_oauth()
    assert (list(Token.objects.all()), Grant.objects.count()) == ([kept], 0)


def test_a_client_with_a_secret_must_send_it_and_nothing_is_stored_in_clear(oauth_on, operator):
    client = OAuthClient(token_endpoint_auth_method=None).connect(operator)
    secret = client.registration["client_secret"]
    basic = {"Authorization": "Basic " + base64.b64encode(f"{client.id}:{secret}".encode()).decode()}

    for wrong in (None, "wrong", Application.objects.get().client_secret):
        assert error_of(client.refresh(client_secret=wrong)) == "invalid_client"
    assert client.refresh(client_id=None, client_secret=None, headers=basic).status_code == 200
    stored = str([list(model.objects.values()) for model in apps.get_app_config("oauth2_provider").get_models()])
    assert client.id in stored
    assert [each for each in (secret, client.access_token, client.refresh_token) if each in stored] == []


def test_an_access_token_is_for_this_resource_only(connected, settings):
    assert connected.call().status_code == 200
    assert connected.call(path="/mcp").status_code == 401
    assert connected.call(bearer=connected.refresh_token).status_code == 401
    assert "Send a token's secret to /mcp" in connected.call(bearer=Agent().secret).text
    assert error_of(connected.refresh(resource="https://other.example/mcp/oauth")) == "invalid_target"

    settings.STARDUST_URL = "https://other.example"
    refused = connected.call()
    assert (refused.status_code, "issued for another URL" in refused.text) == (401, True)


def test_an_expired_access_token_is_refreshed(connected):
    AccessToken.objects.update(expires=ago(days=20))
    prune_oauth()

    assert 'error="invalid_token"' in connected.call()["WWW-Authenticate"]
    assert error_of(connected.refresh(client_id=OAuthClient().id)) == "invalid_grant"
    fresh = connected.refresh(scope="mcp offline_access").json()
    assert fresh["refresh_token"] != connected.refresh_token
    assert connected.call(bearer=fresh["access_token"]).status_code == 200


def test_windows_that_share_a_refresh_token_all_stay_signed_in(connected):
    first, second = connected.refresh().json(), connected.refresh().json()
    for access_token in (connected.access_token, first["access_token"], second["access_token"]):
        assert connected.call(bearer=access_token).status_code == 200

    TokenPair.objects.exclude(refresh_time=None).update(refresh_time=ago(minutes=61))

    assert error_of(connected.refresh()) == "invalid_grant"
    assert [connected.refresh(refresh_token=each["refresh_token"]).status_code for each in (first, second)] == [200] * 2


@pytest.mark.slow
def test_old_pairs_do_not_pile_up(connected, monkeypatch):
    monkeypatch.setattr(validator, "MAX_PAIRS", 3)
    for _ in range(4):
        connected.refresh_token = connected.refresh().json()["refresh_token"]
    prune_oauth()
    assert (AccessToken.objects.count(), RefreshToken.objects.count()) == (3, 3)

    AccessToken.objects.update(expires=ago(hours=1))
    TokenPair.objects.exclude(refresh_time=None).update(refresh_time=ago(hours=2))
    prune_oauth()
    assert (AccessToken.objects.count(), RefreshToken.objects.count()) == (1, 1)
    assert connected.refresh().status_code == 200


ENDINGS = {
    "disabled": lambda token, person: person.press(token, "disable"),
    "expired": lambda token, person: Token.objects.update(expire_time=ago(seconds=1)),
    "reset": lambda token, person: tokens.reset(token),
    "deleted": lambda token, person: person.client.post(f"/admin/access/token/{token.pk}/delete/", {"post": "yes"}),
    "person deactivated": lambda token, person: type(person.user).objects.update(is_active=False),
    "person deleted": lambda token, person: person.user.delete(),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_next_call_and_the_refresh_are_refused(connected, operator, ending):
    ENDINGS[ending](connected.token, operator)

    assert connected.call().status_code == 401
    assert error_of(connected.refresh()) == "invalid_grant"


def test_the_tokens_addresses_and_the_persons_roles_hold_at_each_call(connected, operator):
    rows.local_node("web-1")
    assert "web-1" in connected.call().text
    operator.user.memberships.all().delete()
    assert "web-1" not in connected.call().text
    Token.objects.update(networks=["192.0.2.0/24"])
    assert "may not be used from this address" in connected.call().text


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
@pytest.mark.slow
def test_revoking_either_token_disables_the_token(connected, kind):
    token, other_window = connected.token, connected.refresh().json()
    assert OAuthClient().post("/o/revoke", token=getattr(connected, kind)).status_code == 200
    assert connected.call().status_code == 200

    assert connected.post("/o/revoke", token=getattr(connected, kind)).status_code == 200

    assert Token.objects.get().state == "disabled"
    assert Entry.objects.get(action="token_change").actor_name == token.name
    tokens.set_enabled(token, True)
    assert connected.call(bearer=other_window["access_token"]).status_code == 401
    assert error_of(connected.refresh(refresh_token=other_window["refresh_token"])) == "invalid_grant"


@pytest.mark.slow
def test_unused_clients_are_removed(connected, operator):
    never_used, lapsed, lately_lapsed = OAuthClient(), OAuthClient().connect(operator), OAuthClient().connect(operator)
    Token.objects.filter(pk__in=[lapsed.token.pk, lately_lapsed.token.pk]).update(expire_time=ago(days=1))
    Token.objects.filter(pk=connected.token.pk).update(expire_time=None)
    Application.objects.filter(client_id__in=[connected.id, lapsed.id]).update(updated=ago(days=91))
    Registration.objects.filter(application__client_id=never_used.id).update(time=ago(days=8))
    fresh = OAuthClient()

    prune_oauth()

    assert set(Application.objects.values_list("client_id", flat=True)) == {connected.id, lately_lapsed.id, fresh.id}
    assert (connected.call().status_code, Token.objects.count()) == (200, 3)
