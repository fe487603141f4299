from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.test import Client

from stardust_mcp.audit.models import Entry
from tests.admin.pages import Page
from tests.support.agent import Agent
from tests.support.server import ADMIN_PASSWORD, manage

GUESSER, OTHER = "192.0.2.1", "192.0.2.2"  # as REMOTE_ADDR of the test client, which opens no socket


def log_in(address, password=ADMIN_PASSWORD, username="admin", **extra):
    return Client(REMOTE_ADDR=address).post("/admin/login/", {"username": username, "password": password}, **extra)


@pytest.fixture
def locked_out(admin_user):
    statuses = [log_in(GUESSER, "a wrong guess", f"user-{number}").status_code for number in range(5)]
    assert statuses == [200, 200, 200, 200, 429]


def test_five_failures_lock_the_address_out_and_no_other(locked_out):
    refused = log_in(GUESSER)

    assert (refused.status_code, "STARDUST_LOGIN_ATTEMPTS" in refused.text) == (429, True)
    assert log_in(OTHER).status_code == 302
    assert "a wrong guess" not in str(list(AccessAttempt.objects.values()))


def test_a_forwarded_header_from_a_stranger_does_not_lift_it(locked_out):
    assert log_in(GUESSER, headers={"X-Forwarded-For": OTHER}).status_code == 429


def test_it_ends_after_fifteen_minutes(locked_out):
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=15))

    assert log_in(GUESSER).status_code == 302


def test_an_administrator_lifts_it(locked_out, admin_client):
    admin_client.post(f"/admin/axes/accessattempt/{AccessAttempt.objects.first().pk}/unlock/")

    assert log_in(GUESSER).status_code == 302
    assert GUESSER in Entry.objects.get(action="login_unlock").arguments


@pytest.mark.parametrize(
    "odd", [{"username": "a\0b"}, {"username": "x" * 5000}, {"password": "a\0b"}, {"QUERY_STRING": "next=%00"}]
)
def test_an_odd_login_fails_like_any_other(admin_user, odd):
    assert log_in(GUESSER, **{"password": "wrong"} | odd).status_code in (200, 400)


@pytest.mark.slow
def test_the_deployment_checks_are_clean_with_an_https_address(db):
    variables = {"STARDUST_URL": "https://stardust.example.com", "DJANGO_ALLOW_ASYNC_UNSAFE": ""}

    done = manage("check", "--deploy", "--fail-level", "WARNING", **variables)

    assert (done.returncode, done.stdout) == (0, "System check identified no issues (2 silenced).\n"), done.stderr


@pytest.mark.parametrize("has_csrf_cookie", [True, False])
@pytest.mark.parametrize(
    "path", ["access/token/{}/disable/", "access/token/{}/add-grants/", "gateway/route/issue-secret/"]
)
def test_a_form_sent_after_the_session_ended_leads_through_the_login_back_to_its_page(
    admin_user, path, has_csrf_cookie
):
    url = f"/admin/{path.format(Agent().token.pk)}"

    login = Client(enforce_csrf_checks=not has_csrf_cookie).post(url, follow=True)
    credentials = {"username": "admin", "password": ADMIN_PASSWORD}
    back = Client().post(login.redirect_chain[-1][0], credentials, follow=True)

    assert "nothing was done" in login.text
    assert back.status_code == 200
    assert url in [form.url for form in Page(back.request["PATH_INFO"], back.text).forms]


def test_a_forged_form_is_still_refused_during_a_session(admin_user):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(admin_user, backend="django.contrib.auth.backends.ModelBackend")

    assert browser.post(f"/admin/access/token/{Agent().token.pk}/disable/").status_code == 403


def test_a_part_that_refreshes_itself_reloads_its_page_once_the_session_has_ended(client, db):
    assert client.get("/admin/releases/job/1/progress/", headers={"HX-Request": "true"})["HX-Refresh"] == "true"
