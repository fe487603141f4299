import re
from datetime import timedelta

import pytest
from allauth.mfa.models import Authenticator
from axes.models import AccessAttempt
from django.contrib.sessions.models import Session
from django.core.cache import cache
from django.db.models import F
from django.test import Client
from django.urls import URLResolver, get_resolver

from stardust_mcp.audit.models import Entry
from stardust_mcp.signin.doctor import second_factor
from stardust_mcp.signin.models import WrongCode
from tests.signin.factors import ADD_APP, ASK, CONFIRM_CODE, INDEX, App, after_password, audited, is_inside
from tests.support.server import ADMIN_PASSWORD, manage
from tests.support.tables import Snapshot

WRONG = {"code": "wrong-guess"}


@pytest.fixture
def app(admin_user):
    return App(after_password())


@pytest.fixture
def required(settings):
    settings.STARDUST_REQUIRE_MFA = True


@pytest.fixture
def minutes_later(settings):
    return lambda: setattr(settings, "ACCOUNT_REAUTHENTICATION_TIMEOUT", 0)


def every_path(resolver=None, prefix="/"):
    for entry in (resolver or get_resolver()).url_patterns:
        own = re.sub(r"\(\?P<\w+>(\w+)\|[^)]*\)", r"\1", str(entry.pattern))
        own = re.sub(r"\(\?P<\w+>[^)]*\)|<[\w:]+>", "1", own).strip("^$").replace("\\", "").replace("/?", "/")
        yield from every_path(entry, prefix + own) if isinstance(entry, URLResolver) else [prefix + own]


def test_a_login_needs_the_code_and_then_goes_where_it_was_going(app):
    client = after_password(query="?next=/admin/auth/user/")
    assert (client.reply["Location"], is_inside(client)) == (ASK, False)
    assert "Incorrect code" in client.post(ASK, WRONG).text

    code = app.next_code()
    assert client.post(ASK, {"code": f" {code[:3]} {code[3:]} "})["Location"] == "/admin/auth/user/"

    assert is_inside(client)
    assert audited("mfa_verify") == [("denied", {"factor": "code"}), ("ok", {"factor": "totp"})]
    assert [details["factor"] for _, details in audited("mfa_enrol")] == ["totp", "recovery_codes"]
    assert Entry.objects.filter(action="login").count() == 2
    stored = str([Snapshot().rows, [session.get_decoded() for session in Session.objects.all()]])
    assert [text for text in (app.secret, WRONG["code"], *app.recovery_codes) if text in stored] == []


def test_a_code_works_once_whichever_process_sees_it(app):
    code, recovery_code = app.next_code(), app.recovery_codes[0]
    assert after_password().post(ASK, {"code": code}).status_code == 302
    assert "You have 9 left" in after_password().post(ASK, {"code": recovery_code}, follow=True).text
    cache.clear()

    client = after_password()
    for used in (app.first_code, f"{code[:3]}-{code[3:]}", recovery_code):
        assert client.post(ASK, {"code": used}).status_code == 200
    assert not is_inside(client)
    assert recovery_code not in app.client.get("/accounts/2fa/codes/").text


@pytest.mark.parametrize("guess", [WRONG, {"credential": '{"id": "x"}'}])
def test_failures_lock_the_address_out_although_the_password_is_right(app, guess):
    waiting = after_password()

    assert [after_password().post(ASK, guess).status_code for _ in range(5)] == [200, 200, 200, 200, 429]

    assert after_password().reply.status_code == 429
    assert (waiting.post(ASK, {"code": app.next_code()}).status_code, is_inside(waiting)) == (429, False)
    assert len(audited("mfa_verify")) == 5


@pytest.mark.parametrize("lifted_by", ["time", "axes_reset"])
def test_wrong_codes_from_many_addresses_lock_the_users_codes(app, run, lifted_by):
    for number in range(5):
        after_password(f"192.0.2.{10 + number}").post(ASK, WRONG)
    client = after_password()
    assert "Too many wrong codes" in client.post(ASK, {"code": app.next_code()}).text

    if lifted_by == "time":
        WrongCode.objects.update(time=F("time") - timedelta(minutes=15))
    else:
        run("axes_reset")

    assert client.post(ASK, {"code": app.next_code()}).status_code == 302


def test_odd_answers_are_refused_like_any_other(app):
    client = after_password()
    for odd in ({}, {"code": ""}, {"code": "1\0"}, {"code": "١٢٣٤٥٦"}, {"credential": "["}, {"credential": "[1]"}):
        assert client.post(ASK, odd).status_code == 200, odd
    assert not is_inside(client)


def test_a_session_from_before_the_enrolment_must_give_the_factor(admin_client):
    app = App(after_password())

    asked = admin_client.get("/admin/auth/user/")["Location"]
    assert asked == f"{CONFIRM_CODE}?next=/admin/auth/user/"
    admin_client.post("/accounts/confirm/", {"password": ADMIN_PASSWORD})
    admin_client.post(asked, WRONG)
    assert (is_inside(admin_client), AccessAttempt.objects.get().failures_since_start) == (False, 1)

    cookie = admin_client.session.session_key
    assert admin_client.post(asked, {"code": app.next_code()})["Location"] == "/admin/auth/user/"
    assert is_inside(admin_client)
    assert admin_client.session.session_key != cookie


def test_a_factor_that_was_removed_does_not_stand_in_for_a_later_one(app):
    app.client.post("/accounts/2fa/app/remove/")
    assert is_inside(app.client)

    later = App(after_password())

    assert (is_inside(app.client), is_inside(later.client)) == (False, True)


def test_an_older_session_gives_its_password_to_enrol(admin_client):
    asked = admin_client.get(ADD_APP)["Location"]
    assert admin_client.post(asked, {"password": "wrong"}).status_code == 200
    assert AccessAttempt.objects.get().failures_since_start == 1
    assert admin_client.post(asked, {"password": ADMIN_PASSWORD})["Location"] == ADD_APP
    assert admin_client.get(ADD_APP).status_code == 200


def test_a_later_removal_asks_for_the_factor_and_not_the_password(app, minutes_later, settings):
    minutes_later()
    asked = app.client.post("/accounts/2fa/app/remove/")["Location"]
    assert app.client.post("/accounts/confirm/", {"password": ADMIN_PASSWORD})["Location"] == CONFIRM_CODE
    assert Authenticator.objects.count() == 2

    del settings.ACCOUNT_REAUTHENTICATION_TIMEOUT
    app.client.post(asked, {"code": app.next_code()})

    assert [details["factor"] for _, details in audited("mfa_remove")] == ["totp", "recovery_codes"]
    assert is_inside(after_password())


def test_a_passkey_can_be_removed(app, admin_user):
    passkey = Authenticator.objects.create(user=admin_user, type="webauthn", data={"name": "Desk key"})
    page = f"/accounts/2fa/passkeys/{passkey.pk}/remove/"

    assert "“Desk key” will no longer log you in" in app.client.get(page).text
    app.client.post(page)

    assert audited("mfa_remove") == [("ok", {"user": "admin", "factor": "passkey", "name": "Desk key"})]


def test_new_recovery_codes_replace_the_old(app):
    own, other = after_password(), after_password()
    own.post(ASK, {"code": app.recovery_codes[1]})
    other.post(ASK, {"code": app.recovery_codes[2]})

    new = own.post("/accounts/2fa/codes/new/", follow=True).context["unused_codes"]

    assert [is_inside(each) for each in (own, other, app.client)] == [True, False, True]
    client = after_password()
    assert [client.post(ASK, {"code": code}).status_code for code in (app.recovery_codes[0], new[0])] == [200, 302]
    assert len(audited("mfa_new_recovery_codes")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("has_enrolled_since", [False, True])
def test_a_password_alone_opens_no_url(admin_client, required, has_enrolled_since):
    if has_enrolled_since:
        App(after_password())
        gate, supplying = CONFIRM_CODE, {CONFIRM_CODE}
    else:
        gate, supplying = INDEX, {INDEX, ADD_APP, "/accounts/2fa/passkeys/add/", "/accounts/confirm/"}
    leaving = {"/admin/login/", "/admin/logout/"}
    paths = {path for path in every_path() if path not in leaving and not path.startswith("/accounts/sso/")}

    def is_stopped(path):
        return all(
            ask(path).get("Location", "").partition("?")[0] == gate for ask in (admin_client.get, admin_client.post)
        )

    assert len(paths) > 200
    assert {path for path in paths if not is_stopped(path)} == supplying
    assert "nav-sidebar" not in admin_client.get(gate).text
    assert admin_client.get("/admin/", headers={"HX-Request": "true"}).status_code == 401
    admin_client.post("/admin/logout/")
    assert admin_client.get("/admin/")["Location"].startswith("/admin/login/")


def test_a_required_enrolment_ends_where_the_person_was_going(admin_user, required):
    client = after_password()
    assert "requires a second factor" in client.get("/admin/auth/user/?q=a", follow=True).text

    app = App(client)

    assert (app.codes_page.context["next_url"], is_inside(client)) == ("/admin/auth/user/?q=a", True)
    client.post("/accounts/2fa/app/remove/")
    assert not is_inside(client)


def test_no_other_page_of_allauth_is_routed_and_none_opens_to_a_stranger(db, client):
    paths = [path for path in every_path() if path.startswith("/accounts/") and "/sso/" not in path]

    assert [
        path for path in every_path() if re.search("signup|email|password.reset|^/admin/(mfa|\\w*account)/", path)
    ] == []
    assert {client.get(path)["Location"].partition("?")[0] for path in paths} == {"/admin/login/"}


@pytest.mark.parametrize(
    ("host", "reason"),
    [("127.0.0.1:8000", "Open http://localhost:8000"), ("[::1]", "need a host name"), ("testserver", "need https")],
)
def test_the_page_says_why_passkeys_cannot_work(admin_user, host, reason):
    assert reason in after_password().get("/accounts/2fa/passkeys/add/", headers={"Host": host}).text


def test_reset_mfa_is_the_way_back(app, run, django_user_model):
    other = Client()
    other.force_login(django_user_model.objects.create_superuser("other"), "django.contrib.auth.backends.ModelBackend")
    for _ in range(5):
        after_password().post(ASK, WRONG)
    mistyped = run("user", "reset-mfa", "Admin")
    assert (mistyped.code, "Did you mean 'admin'?" in mistyped.err) == (1, True)

    assert run("user", "reset-mfa", " admin ").code == 0

    assert [is_inside(each) for each in (app.client, other, after_password())] == [False, True, True]
    assert "has no second factor" in run("user", "reset-mfa", "admin").err
    assert audited("mfa_reset") == [
        ("ok", {"user": "admin", "removed": [{"factor": "totp"}, {"factor": "recovery_codes"}]})
    ]


def test_doctor_names_who_has_yet_to_enrol_and_whose_codes_are_unreadable(admin_user, settings):
    assert second_factor()[0] == "ok"
    settings.STARDUST_REQUIRE_MFA = True
    status, detail = second_factor()
    assert (status, "such as admin" in detail) == ("warning", True)
    app = App(after_password())
    assert second_factor()[0] == "ok"

    Authenticator.objects.filter(type="totp").update(data={"secret": "under another key"})

    assert second_factor()[0] == "failure"
    assert "another secret key" in after_password().post(ASK, {"code": app.next_code()}).text


@pytest.mark.slow
def test_a_mistyped_setting_stops_the_start():
    refused = manage("doctor", STARDUST_REQUIRE_MFA="required")

    assert (refused.returncode, refused.stderr) == (1, "error: STARDUST_REQUIRE_MFA must be 1 or 0, not 'required'.\n")
