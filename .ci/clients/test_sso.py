"""Single sign-on in Chromium, against a certified OpenID provider."""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
from playwright.sync_api import expect

from stardust_mcp.access.models import Membership
from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Project
from tests.conftest import browser  # noqa: F401
from tests.support.browser import PATIENCE_MS
from tests.support.programs import free_port
from tests.support.server import ADMIN_PASSWORD, Server

SECRET = "$a secret with + and %2F"


class Provider:
    def __init__(self, people_file, site):
        self.port, self.people_file, self.site = free_port(), people_file, site
        self.url = f"http://127.0.0.1:{self.port}"

    @contextmanager
    def running(self, secret=SECRET):
        client = {"client_id": "stardust", "client_secret": secret}
        client["redirect_uris"] = [f"{self.site}/accounts/sso/callback/"]
        argv = ["node", Path(__file__).with_name("provider.mjs"), str(self.port), self.people_file, json.dumps(client)]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert "listening\n" in process.stdout
                yield
            finally:
                process.terminate()

    def sign_in(self, page, subject, answer="Allow", **claims):
        self.people_file.write_text(json.dumps({subject: {"preferred_username": subject} | claims}))
        page.get_by_role("button", name="Log in with single sign-on").click()
        page.fill("[name=subject]", subject)
        page.get_by_role("button", name=answer).click()


@pytest.fixture(scope="module")
def provider(django_db_setup, tmp_path_factory):
    """With a server that uses it. They have different host names, so that cookies cross sites as they really do."""
    port = free_port()
    provider = Provider(tmp_path_factory.mktemp("provider") / "people.json", f"http://localhost:{port}")
    variables = {
        "STARDUST_OIDC_ISSUER": f" {provider.url}/",
        "STARDUST_OIDC_CLIENT_ID": "stardust",
        "STARDUST_OIDC_CLIENT_SECRET": f"{SECRET}\n",
        "STARDUST_OIDC_ADMIN_GROUP": "platform",
    }
    with Server("--no-worker", port=port, **variables):
        yield provider


@pytest.fixture
def visit(browser, provider, db):  # noqa: F811
    """Opens a path in a browser that has no cookies yet."""
    for name in ("shop", "billing"):
        group = Group.objects.create(name=f"{name}-developers")
        Membership.objects.create(project=Project.objects.create(name=name), group=group, role="operator")

    def visit(path="/admin/fleet/project/"):
        context = contexts.enter_context(browser.new_context(base_url=provider.site))
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto(path)
        return page

    with ExitStack() as contexts:
        yield visit


@pytest.fixture
def local_admin(db):
    password = make_password(ADMIN_PASSWORD, hasher="pbkdf2_sha256")  # the server lacks the tests' quick hasher
    User.objects.create(username="admin", email="root@id.test", password=password, is_superuser=True, is_staff=True)


def projects(page):
    return page.locator("#result_list tbody th")


def test_roles_follow_the_groups_at_each_login(provider, visit):
    with provider.running():
        provider.sign_in(first := visit(), "ada", groups=["shop-developers", "billing-developers", "choir"])
        expect(projects(first)).to_have_text(["billing", "shop"])

        provider.sign_in(page := visit(), "ada", id_token={"groups": "shop-developers"})
        expect(projects(page)).to_have_text(["shop"])

        provider.sign_in(page := visit(), "ada", groups=["choir"])
        expect(page.get_by_role("alert")).to_contain_text("You have no role in any project")
    first.reload()
    expect(first.locator("#login-form")).to_be_visible()
    outcomes = Entry.objects.filter(action="login", actor_name="ada").order_by("pk").values_list("outcome", flat=True)
    assert list(outcomes) == ["ok", "ok", "denied"]


def test_a_stranger_is_refused_and_a_namesake_takes_nothing_over(provider, visit, local_admin):
    with provider.running():
        provider.sign_in(page := visit(), "admin", email="root@id.test")
        expect(page.get_by_role("alert")).to_contain_text("You have no role in any project")
        assert User.objects.count() == 1

        provider.sign_in(page := visit(), "admin", email="root@id.test", groups=["shop-developers"])
    expect(projects(page)).to_have_text(["shop"])
    assert page.goto("/admin/auth/user/").status == 403
    assert dict(User.objects.values_list("username", "is_superuser")) == {"admin": True, "admin-2": False}


def test_a_providers_fault_is_named_and_a_local_superuser_gets_in(provider, visit, local_admin):
    with provider.running(secret="another"):
        provider.sign_in(page := visit(), "ada", "Deny")
        expect(page.get_by_role("alert")).to_contain_text("access_denied: The person said <b>no</b>")

        provider.sign_in(page := visit(), "ada", groups=["platform"])
        expect(page.get_by_role("alert")).to_contain_text("STARDUST_OIDC_CLIENT_SECRET")

    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_role("alert")).to_contain_text("could not be reached: Connection refused")
    page.get_by_role("link", name="Log in with a local account").click()
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", ADMIN_PASSWORD)
    page.press("[name=password]", "Enter")
    expect(projects(page)).to_have_text(["billing", "shop"])
