"""The consent page, and the token that it makes."""

from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from stardust_mcp.access.models import Token
from stardust_mcp.audit.models import Entry
from tests.oauth.flow import CALLBACK, RESOURCE, OAuthClient, choices, query_of
from tests.signin.factors import ASK, App, after_password
from tests.support import rows
from tests.teams.people import Person


def test_the_page_names_the_client_and_its_host_and_preselects_read(oauth_on, operator):
    uri = "https://agent.example/callback"
    client = OAuthClient(redirect_uri=uri, redirect_uris=[uri], client_name="<b>Agent\u202e\n</b>")
    rows.project("bank")

    page = operator.client.get(client.url())

    assert "&lt;b&gt;Agent⟨U+202E⟩ &lt;/b&gt;" in page.text
    assert "<b>agent.example</b>" in page.text
    assert "bank" not in page.text
    assert page.context["form"]["level"].value() == 1
    assert (page["X-Frame-Options"], "no-store" in page["Cache-Control"]) == ("DENY", True)
    assert not Token.objects.exists()


def test_a_consent_is_an_ordinary_token_of_the_person(registered, operator, shop):
    node = rows.local_node("web-1", upgrade_channels={"security": "true"})
    rows.local_node("vault-1", project=rows.project("bank"))

    token = registered.connect(operator, level=2, approval=2, lifetime="7d").token

    assert (token.owner, token.approval) == (operator.user, 2)
    assert [str(grant) for grant in token.grants.all()] == ["operate on project shop"]
    assert timedelta(days=6) < token.expire_time - timezone.now() <= timedelta(days=7)
    found = registered.call().text
    assert ("web-1" in found, "vault-1" in found) == (True, False)
    assert "approval_required" in registered.call("node_upgrade", node_id=node.pk, channel="security").text
    assert Entry.objects.get(action="token_create").actor_name == "operator"
    assert Entry.objects.get(action="node_search").token_id == token.pk
    assert "Editor for operator" in operator.client.get("/admin/access/token/").text


def test_nobody_consents_to_more_than_they_have(registered, operator, shop):
    bank, lab, other = rows.project("bank"), rows.project("lab"), rows.project("other")
    operator.join(bank, "viewer")
    operator.join(lab, "admin")

    for chosen, message in [
        ({"projects": [lab.pk, shop.pk], "level": 3}, "Your role in shop does not allow shell"),
        ({"projects": [lab.pk], "level": 4}, "more than your roles allow"),
        ({"projects": [bank.pk]}, "not a project of yours"),
        ({"projects": [other.pk]}, "not a project of yours"),
        ({"projects": [0]}, "not a project of yours"),
        ({"projects": []}, "Pick at least one project"),
    ]:
        assert message in operator.client.post(registered.url(), choices(**chosen)).text
    assert not Token.objects.exists()


@pytest.mark.slow
def test_a_viewer_is_told_whom_to_ask_and_a_superuser_may_give_all(registered, shop):
    viewer, root = Person("viewer", (shop, "viewer")), Person("root", is_superuser=True, is_staff=True)

    assert "must be an operator" in viewer.client.post(registered.url(), choices()).text
    token = registered.connect(root, projects=[0, shop.pk], level=3).token

    assert [str(grant) for grant in token.grants.all()] == ["shell on all projects"]
    assert Token.objects.count() == 1


def test_a_denial_tells_the_client(registered, operator):
    back = operator.client.post(registered.url(), {"deny": ""})["Location"]

    assert back.startswith(CALLBACK)
    assert query_of(back) == {"error": "access_denied", "state": "a b&c", "iss": "http://testserver/o"}
    assert not Token.objects.exists()


def test_only_the_form_consents(connected, operator):
    assert operator.client.get(connected.url(approval_prompt="auto", prompt="none", allow="")).status_code == 200
    strict = Client(enforce_csrf_checks=True)
    strict.cookies = operator.client.cookies
    assert strict.post(connected.url(), choices()).status_code == 403
    assert Token.objects.count() == 1


def test_a_bad_request_is_explained_and_redirects_nowhere(registered, operator):
    for url, error in [
        (registered.url(code_challenge=None), "invalid_request"),
        (registered.url(code_challenge_method="plain"), "invalid_request"),
        (registered.url(code_challenge_method=None), "invalid_request"),
        (registered.url(code_challenge="é" * 43), "invalid_request"),
        (registered.url(response_type="token"), "unsupported_response_type"),
        (registered.url(resource="https://other.example/mcp/oauth"), "invalid_target"),
        (registered.url(resource="http://testserver/mcp"), "invalid_target"),
        (registered.url(redirect_uri="http://localhost:4000/other"), None),
        (registered.url(redirect_uri="http://localhost:port/callback"), None),
        (registered.url(client_id="unknown"), None),
        (registered.url(client_id="\0"), None),
        (registered.url() + "&x=%zz", None),
        ("/o/authorize", None),
    ]:
        page = operator.client.post(url, choices())
        assert page.status_code == 400, url
        assert query_of(page.context.get("back") or "").get("error") == error, url
    assert not Token.objects.exists()


@pytest.mark.slow
def test_parameters_that_we_do_not_offer_are_ignored(registered, operator):
    extra = {"scope": "openid offline_access", "nonce": "\0" * 300, "response_mode": "fragment", "client": "x"}

    back = operator.client.post(registered.url(resource=f"{RESOURCE}/", **extra), choices())["Location"]

    assert registered.exchange(query_of(back)["code"]).json()["scope"] == "mcp offline_access"


@pytest.mark.slow
@pytest.mark.usefixtures("admin_user")
def test_a_password_alone_does_not_open_it_where_a_second_factor_is_required(registered, settings):
    settings.STARDUST_REQUIRE_MFA = True
    url = registered.url()
    assert query_of(Client().get(url)["Location"])["next"] == url

    enrolling = after_password()
    assert enrolling.post(url, choices())["Location"] == enrolling.get(url)["Location"] == "/accounts/2fa/"
    app = App(enrolling)
    assert app.codes_page.context["next_url"] == url

    halfway = after_password()
    assert halfway.get(url)["Location"].startswith("/admin/login/")
    assert halfway.post(url, choices())["Location"].startswith("/admin/login/")
    assert not Token.objects.exists()

    returning = after_password(query=Client().get(url)["Location"].removeprefix("/admin/login/"))
    assert returning.post(ASK, {"code": app.next_code()})["Location"] == url
    assert returning.get(url).status_code == 200
