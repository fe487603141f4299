"""Single sign-on through Django's whole stack."""

import json
import re
import threading
from html import unescape

import pytest
from allauth.mfa.totp.internal import auth as totp
from allauth.socialaccount.models import SocialAccount, SocialToken
from django.contrib.auth import get_user
from django.contrib.auth.models import Group, Permission, User
from django.contrib.sessions.models import Session
from django.core.exceptions import ImproperlyConfigured
from django.core.management import CommandError, call_command
from django.test import Client

from stardust_mcp.access.models import Membership
from stardust_mcp.audit.models import Entry, FailedAttempts
from stardust_mcp.fleet.models import Project
from stardust_mcp.signin.sso import config, doctor
from tests.signin.sso_provider import DISCOVERY, StandInProvider
from tests.support.agent import Agent
from tests.support.listener import closed_port
from tests.support.server import ADMIN_PASSWORD, manage


@pytest.fixture(scope="module")
def _provider():
    with StandInProvider() as started:
        yield started


@pytest.fixture
def shop(db):
    project = Project.objects.create(name="shop")
    Membership.objects.create(project=project, group=Group.objects.create(name="devs"), role="operator")
    return project


@pytest.fixture
def provider(_provider, settings, shop):
    _provider.reset()
    settings.STARDUST_OIDC_ISSUER = _provider.url
    settings.STARDUST_OIDC_CLIENT_ID, settings.STARDUST_OIDC_CLIENT_SECRET = "stardust", "the-client-secret"
    settings.STARDUST_OIDC_ADMIN_GROUP = "platform"
    return _provider


def reason(response, status):
    assert response.status_code == status
    return unescape(re.search(r'role="alert">([^<]*)</p>', response.text)[1])


def groups_of(name):
    return sorted(Group.objects.filter(user__username=name).values_list("name", flat=True))


def test_the_button_and_its_routes_exist_only_when_configured(provider, client, settings):
    assert "/accounts/sso/login/" in client.get("/admin/login/").text
    assert client.get("/accounts/sso/login/").url == "/admin/login/"
    settings.STARDUST_OIDC_ISSUER = ""
    assert "/accounts/sso/" not in client.get("/admin/login/").text
    assert client.post("/accounts/sso/login/").status_code == client.get("/accounts/sso/callback/").status_code == 404


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (("https://id.test", "", "", ""), "needs STARDUST_OIDC_CLIENT_ID and STARDUST_OIDC_CLIENT_SECRET"),
        (("", "", "", "platform"), "needs STARDUST_OIDC_ISSUER"),
        (("id.test", "a", "b", ""), "must be an https URL"),
        (("http://id.test", "a", "b", ""), "must be an https URL"),
        (("https://[id", "a", "b", ""), "must be an https URL"),
        (("https://me:pw@id.test", "a", "b", ""), "must not hold a user name"),
        ((f"https://id.test{DISCOVERY}", "a", "b", ""), "must end before"),
    ],
)
def test_a_bad_configuration_is_named(values, message):
    with pytest.raises(ImproperlyConfigured, match=message):
        config.validate(*values)


@pytest.mark.slow
def test_half_a_configuration_stops_start_up():
    ran = manage("doctor", STARDUST_OIDC_CLIENT_ID="stardust")
    assert ran.returncode != 0
    assert "needs STARDUST_OIDC_ISSUER and STARDUST_OIDC_CLIENT_SECRET" in ran.stderr
    assert "Traceback" not in ran.stderr


@pytest.mark.parametrize(
    ("claim", "claims"),
    [
        ("groups", {"groups": ["devs", "unknown", 7, None]}),
        ("groups", {"groups": "devs"}),
        ("groups", {"id_token": {"groups": ["devs"]}}),
        ("groups", {"groups": ["devs"], "id_token": {"groups": ["platform"]}}),
        ("realm.roles", {"realm": {"roles": ["devs"]}}),
        ("https://id.test/groups", {"https://id.test/groups": ["devs"]}),
    ],
)
def test_a_person_gets_the_groups_that_we_know(provider, client, settings, claim, claims):
    settings.STARDUST_OIDC_GROUPS_CLAIM = claim
    assert provider.sign_in(client, **claims).url == "/admin/"
    user = get_user(client)
    assert (user.username, user.is_superuser, user.is_staff, user.has_usable_password()) == ("ada", False, False, False)
    assert groups_of("ada") == [Group.objects.get().name]
    assert provider.asked["code_challenge_method"] == "S256"


def test_a_provider_may_end_its_issuer_with_a_slash_and_have_no_userinfo(provider, client):
    provider.document["issuer"] += "/"
    del provider.document["userinfo_endpoint"]
    provider.sign_in(client, id_token={"groups": ["devs"], "email": "ada@id.test"})
    assert get_user(client).username == "ada@id.test"


@pytest.mark.parametrize(
    ("asked", "reached"),
    [("/admin/fleet/node/?q=a", "/admin/fleet/node/?q=a"), ("//other.test/", "/admin/"), ("javascript:x", "/admin/")],
)
def test_next_stays_on_this_site(provider, client, asked, reached):
    assert provider.sign_in(client, groups=["devs"], next_url=asked).url == reached


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        ({"groups": ["<b>Devs</b>", "DEVS"]}, "named these groups: <b>Devs</b>, DEVS."),
        ({}, "sent no 'groups' claim"),
        ({"groups": {"devs": True}}, "neither a list nor a string"),
        ({"id_token": {"_claim_names": {"groups": "src1"}}}, "left out the 'groups' claim"),
    ],
)
def test_a_stranger_is_told_why_and_leaves_no_user(provider, client, claims, said):
    told = reason(provider.sign_in(client, **claims), 403)
    assert "You have no role" in told
    assert said in told
    assert not User.objects.exists()
    assert Entry.objects.filter(action="login", outcome="denied", actor_name="sso:ada").count() == 1


@pytest.mark.parametrize("claims", [{"groups": []}, {}])
def test_a_refused_login_takes_the_roles_from_sessions_and_tokens(provider, client, shop, claims):
    provider.sign_in(client, groups=["devs"])
    agent = Agent(shop, owner=get_user(client))
    assert "shop" in str(agent.tool("search_resources", keyword=""))

    assert "You have no role" in reason(provider.sign_in(Client(), **claims), 403)
    assert client.get("/admin/").url.startswith("/admin/login/")
    assert "shop" not in str(agent.tool("search_resources", keyword=""))
    change = Entry.objects.get(action="user_change")
    assert '"groups":{"from":["devs"],"to":[]}' in change.arguments.replace(" ", "")


def test_the_admin_group_makes_and_unmakes_a_superuser(provider, client):
    provider.sign_in(client, groups=["platform"])
    assert client.get("/admin/auth/user/").status_code == 200
    provider.sign_in(client, groups=["devs"])
    assert client.get("/admin/auth/user/").status_code == 403
    assert not User.objects.get().is_superuser
    assert Entry.objects.filter(action="login", outcome="ok", actor_name="ada").count() == 2


def test_a_groups_permissions_and_a_persons_own_role_let_them_in(provider, client, shop):
    Group.objects.create(name="auditors").permissions.add(Permission.objects.get(codename="view_group"))
    provider.sign_in(client, groups=["auditors"])
    assert client.get("/admin/auth/group/").status_code == 200
    Membership.objects.create(project=shop, user=User.objects.get(), role="viewer")
    assert provider.sign_in(client, groups=[]).url == "/admin/"
    assert client.get("/admin/auth/group/").status_code == 403


def test_an_inactive_user_stays_out(provider, client):
    provider.sign_in(Client(), groups=["devs"])
    User.objects.update(is_active=False)
    assert "deactivated" in reason(provider.sign_in(client, groups=["platform"]), 403)
    assert not User.objects.get().is_active
    assert "_auth_user_id" not in client.session


def test_an_identity_is_its_issuer_and_subject(provider, admin_client, settings):
    User.objects.update(email="root@id.test")
    claims = {"preferred_username": "Admin", "email": "root@id.test", "email_verified": True, "groups": ["devs"]}

    def name(subject, **changes):
        provider.sign_in(admin_client, subject, **claims | changes)
        return get_user(admin_client).username

    assert name("s-1") == name("s-1", preferred_username="renamed") == "Admin-2"
    assert name("S-1") == "Admin-3"
    assert name("s-2", preferred_username="<a b>\0") == "a-b"
    with StandInProvider() as other:
        settings.STARDUST_OIDC_ISSUER = other.url
        other.sign_in(admin_client, "s-1", **claims)
        assert get_user(admin_client).username == "Admin-4"
        assert "3 users of a former issuer" in doctor.single_sign_on()[1]
    local = User.objects.get(username="admin")
    assert (local.is_superuser, local.check_password(ADMIN_PASSWORD), groups_of("admin")) == (True, True, [])


def test_nobody_can_give_such_a_user_a_password(provider, client, monkeypatch):
    provider.sign_in(client, groups=["platform"])
    fields = dict.fromkeys(["password1", "password2"], ADMIN_PASSWORD) | {"usable_password": "true"}
    assert "ada uses single sign-on" in client.post(f"/admin/auth/user/{get_user(client).pk}/password/", fields).text
    monkeypatch.setattr("getpass.getpass", lambda prompt: ADMIN_PASSWORD)
    with pytest.raises(CommandError):
        call_command("changepassword", "ada")
    assert not User.objects.get().has_usable_password()


def test_the_admin_shows_the_identity_and_can_deactivate_and_delete_the_user(provider, admin_client):
    provider.sign_in(Client(), groups=["devs"])
    page = f"/admin/auth/user/{User.objects.get(username='ada').pk}"
    assert f"s-1 at {provider.url}" in admin_client.get(f"{page}/change/").text
    assert admin_client.post(f"{page}/change/", {"username": "ada"}).status_code == 302
    assert "deactivated" in reason(provider.sign_in(Client(), groups=["devs"]), 403)
    assert admin_client.post(f"{page}/delete/", {"post": "yes"}).status_code == 302
    assert not SocialAccount.objects.exists()


def test_an_enrolled_factor_is_asked_for_and_no_token_is_kept(provider, client):
    provider.sign_in(Client(), groups=["devs"])
    secret = totp.generate_totp_secret()
    totp.TOTP.activate(User.objects.get(), secret)
    challenge = provider.sign_in(client, groups=["devs"], next_url="/admin/fleet/node/").url
    assert not get_user(client).is_authenticated

    stored = str([[each.get_decoded() for each in Session.objects.all()], list(SocialAccount.objects.values())])
    assert "the-access-token" not in stored
    assert provider.id_token not in stored
    assert "the-client-secret" not in stored
    assert not SocialToken.objects.exists()

    code = totp.format_hotp_value(totp.hotp_value(secret, next(totp.yield_hotp_counters_from_time())))
    assert client.post(challenge, {"code": code}).url == "/admin/fleet/node/"
    assert get_user(client).username == "ada"


@pytest.mark.parametrize(
    ("path", "answer", "said"),
    [
        (DISCOVERY, 404, "There is no discovery document"),
        (DISCOVERY, 500, "answered with status 500"),
        (DISCOVERY, "<html>", "did not answer with JSON"),
        (DISCOVERY, "[]", "is not a discovery document"),
        (DISCOVERY, '{"issuer": "https://<other>.test"}', "calls itself https://<other>.test"),
        ("/token", '{"error": "invalid_client"}', "STARDUST_OIDC_CLIENT_SECRET"),
        ("/token", 502, "gave no token"),
        ("/token", '{"access_token": "a"}', "sent no ID token"),
        ("/token", '{"access_token": "a", "id_token": "b"}', "ID token is not valid"),
        ("/me", 401, "/me answered with status 401"),
        ("/me", '{"sub": "another", "groups": ["devs"]}', "not about the person"),
    ],
)
def test_a_providers_fault_is_named(provider, client, path, answer, said):
    provider.answers[path] = answer
    assert said in reason(provider.sign_in(client, groups=["devs"]), 503)
    assert not User.objects.exists()
    assert FailedAttempts.objects.get().reason == "Single sign-on is not working."


@pytest.mark.parametrize("claim", [{"aud": "another"}, {"iss": "https://other.test"}, {"exp": 1}])
def test_an_id_token_for_something_else_is_refused(provider, client, claim):
    assert "ID token is not valid" in reason(provider.sign_in(client, groups=["devs"], id_token=claim), 503)


def test_a_callback_works_once(provider, client):
    provider.sign_in(client, groups=["devs"])
    again = client.get("/accounts/sso/callback/", {"state": provider.asked["state"], "code": "a-code"})
    assert "was used already" in reason(again, 400)


def test_a_provider_that_hangs_takes_few_threads_for_a_short_time(provider, client, settings):
    settings.SOCIALACCOUNT_REQUESTS_TIMEOUT, ended = 0.1, threading.Event()
    provider.answers[DISCOVERY] = lambda: ended.wait() and 500
    try:
        assert "did not answer within 0.1 s" in reason(provider.sign_in(client), 503)
    finally:
        ended.set()

    settings.SOCIALACCOUNT_REQUESTS_TIMEOUT, settings.STARDUST_MAX_WAITING = 60, settings.STARDUST_THREADS - 1
    meanwhile = []
    provider.answers[DISCOVERY] = lambda: meanwhile.append(Client().post("/accounts/sso/login/")) or 500
    provider.sign_in(client)
    assert "waiting for the provider already" in reason(meanwhile[0], 503)


def test_doctor_reads_the_discovery_document(provider, settings):
    status, detail = doctor.single_sign_on()
    assert (status, "No local superuser" in detail) == ("warning", True)
    User.objects.create_superuser("admin", password=ADMIN_PASSWORD)
    status, detail = doctor.single_sign_on()
    assert (status, detail.endswith("/accounts/sso/callback/")) == ("ok", True)
    provider.document["token_endpoint"] = "http://id.test/token"
    status, detail = doctor.single_sign_on()
    assert (status, "no https address as its token_endpoint" in detail) == ("failure", True)
    settings.STARDUST_OIDC_ISSUER = f"http://127.0.0.1:{closed_port()}"
    status, detail = doctor.single_sign_on()
    assert (status, "Connection refused" in detail) == ("failure", True)


@pytest.mark.slow
def test_a_restored_backup_has_the_identities(provider, client, run, new_machine, tmp_path):
    provider.sign_in(client, groups=["devs"])
    assert run("backup", tmp_path / "backup.zip").code == 0
    restored = new_machine()
    restored.run("restore", tmp_path / "backup.zip")
    [account] = json.loads(restored.run("dumpdata", "socialaccount", "--natural-foreign"))
    assert [account["fields"][name] for name in ("provider", "uid", "user")] == [provider.url, "s-1", ["ada"]]
