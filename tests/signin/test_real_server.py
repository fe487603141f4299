"""Second factors against gunicorn's several processes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest

from stardust_mcp.signin.models import WrongCode
from tests.signin.factors import ASK, App, after_password
from tests.support.server import ADMIN_PASSWORD

pytestmark = pytest.mark.slow


def send(browser, path, **fields):
    return browser.post(path, data=fields | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]})


def give_password(browser):
    browser.get("/admin/login/")
    assert send(browser, "/admin/login/", username="admin", password=ADMIN_PASSWORD).headers["Location"] == ASK


def test_of_one_code_sent_many_times_at_once_one_counts_and_the_rest_meet_the_lockout(server, user):
    code = App(after_password()).next_code()
    with ExitStack() as stack:
        browsers = [stack.enter_context(httpx2.Client(base_url=server.url, timeout=60)) for _ in range(8)]
        for browser in browsers:
            give_password(browser)
        with ThreadPoolExecutor(len(browsers)) as pool:
            statuses = list(pool.map(lambda browser: send(browser, ASK, code=code).status_code, browsers))

    assert sorted(statuses) == [200, 200, 200, 200, 302, 429, 429, 429]
    assert WrongCode.objects.count() == 5


def test_a_restored_server_asks_for_the_same_factor(user, run, new_machine, tmp_path):
    app = App(after_password())
    assert run("backup", tmp_path / "backup.zip").code == 0
    new = new_machine(STARDUST_REQUIRE_MFA="1")
    new.run("restore", tmp_path / "backup.zip")

    with new.serve("--no-worker", "--workers", "1") as restored:
        for code in (app.next_code(), app.recovery_codes[0]):
            with httpx2.Client(base_url=restored.url, timeout=60) as browser:
                give_password(browser)
                send(browser, ASK, code=code)
                assert browser.get("/admin/").status_code == 200
