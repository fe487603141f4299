from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.db.models import F
from django.test import Client

from stardust_mcp.audit.models import Entry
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


def test_the_deployment_checks_are_clean_with_an_https_address(db):
    variables = {"STARDUST_URL": "https://stardust.example.com", "DJANGO_ALLOW_ASYNC_UNSAFE": ""}

    done = manage("check", "--deploy", "--fail-level", "WARNING", **variables)

    assert (done.returncode, done.stdout) == (0, "System check identified no issues (0 silenced).\n"), done.stderr
