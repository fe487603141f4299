"""Each kind of second factor, in a browser and against two web workers."""

import pytest
from allauth.mfa.models import Authenticator
from playwright.sync_api import expect

from tests.signin.factors import after_password, audited, code_of
from tests.support.browser import PATIENCE_MS
from tests.support.server import ADMIN_PASSWORD

pytestmark = pytest.mark.slow


@pytest.fixture
def page(browser, server, user):
    """At localhost, since a passkey needs a host name."""
    with browser.new_context(base_url=f"http://localhost:{server.port}") as context:
        context.set_default_timeout(PATIENCE_MS)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        give_password(page)
        page.click("#nav-sidebar >> text=admin")
        page.click("a:text('Second factor')")
        yield page
        assert errors == []


def give_password(page):
    page.context.clear_cookies()
    page.goto("/admin/")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", ADMIN_PASSWORD)
    page.press("[name=password]", "Enter")


def give_code(page, code):
    page.fill("[name=code]", code)
    page.press("[name=code]", "Enter")


def test_an_authenticator_app_and_a_recovery_code(page):
    page.click("text=Set up an app")
    secret = page.inner_text("#secret pre")
    give_code(page, code_of(secret))
    recovery_codes = page.inner_text("#codes pre").split()

    for code in (code_of(secret, 1), recovery_codes[3]):
        give_password(page)
        give_code(page, code)
        page.wait_for_url("/admin/")

    assert audited("mfa_verify") == [("ok", {"factor": "totp"}), ("ok", {"factor": "recovery_codes"})]


def test_a_passkey(page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("WebAuthn.enable")
    options = {"protocol": "ctap2", "transport": "usb", "hasUserVerification": True, "isUserVerified": True}
    device = devtools.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    name = "<b>Desk</b> key"
    older_session = after_password().session.session_key

    page.click("text=Add a passkey")
    page.fill("[name=name]", name)
    page.press("[name=name]", "Enter")
    page.click("a:text('Done')")
    expect(page.get_by_text(name)).to_be_visible()

    give_password(page)
    page.click("text=Use a passkey")
    page.wait_for_url("/admin/")

    page.context.add_cookies([{"name": "sessionid", "value": older_session, "domain": "localhost", "path": "/"}])
    page.goto("/admin/auth/user/")
    page.click("button:text('Use a passkey')")
    page.wait_for_url("/admin/auth/user/")
    assert audited("mfa_verify") == [("ok", {"factor": "passkey", "name": name})] * 2

    inside = page.context.cookies()
    devtools.send("WebAuthn.clearCredentials", device)
    give_password(page)
    page.click("text=Use a passkey")
    expect(page.locator("#passkey-error")).to_contain_text("no passkey for localhost")

    page.context.add_cookies(inside)
    page.goto("/accounts/2fa/")
    page.click("a:text('Remove')")
    page.click("button:text('Remove')")
    assert not Authenticator.objects.exists()
