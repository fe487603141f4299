"""Two teams side by side in Chromium, against the real gunicorn and a real sshd."""

from contextlib import ExitStack

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import User
from playwright.sync_api import expect

from stardust_mcp.access.models import Approval, Membership
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Node
from stardust_mcp.releases.models import Job
from tests.support import rows
from tests.support.agent import Agent
from tests.support.browser import PATIENCE_MS
from tests.support.programs import eventually
from tests.support.server import ADMIN_PASSWORD
from tests.support.shop import Shop

pytestmark = pytest.mark.slow


@pytest.fixture
def member(browser, server):
    """`member(project, "viewer")` is the page of a new member, logged in, in a browser profile of their own."""
    with ExitStack() as profiles:

        def log_in(project, role):
            password = PBKDF2PasswordHasher().encode(ADMIN_PASSWORD, "test-salt", iterations=1)
            user = User.objects.create(username=f"{project}-{role}", password=password)
            Membership.objects.create(project=project, user=user, role=role)
            page = profiles.enter_context(browser.new_context(base_url=server.url)).new_page()
            page.set_default_timeout(PATIENCE_MS)
            page.on("dialog", lambda question: question.accept())
            page.goto("/")
            page.fill("[name=username]", user.username)
            page.fill("[name=password]", ADMIN_PASSWORD)
            page.press("[name=password]", "Enter")
            page.wait_for_url("**/admin/")
            return page

        yield log_in


def open_list(page, name):
    page.locator("#nav-sidebar-apps").get_by_role("link", name=name).click()


def test_a_restart_on_a_protected_node_waits_for_the_teams_own_approver(member, worker, sshd, tmp_path):
    node, billing = rows.ssh_node(sshd, "till-7"), rows.project("billing")
    ledger = rows.ssh_node(sshd, "ledger-1", project=billing, approval=Level.OPERATE)
    Agent(billing, level="shell", name="billing-agent").refusal("node_send_command", node_id=ledger.pk, command="true")
    with Shop(tmp_path, [node]) as shop:
        assert shop.ship(Agent(node.project, level="operate"))["status"] == "succeeded"
        Node.objects.update(approval=Level.OPERATE)
        pid, jobs = shop.answers()[0]["pid"], Job.objects.count()
        operator, approver = member(node.project, "operator"), member(node.project, "approver")
        other_approver = member(billing, "approver")

        open_list(operator, "Deploy sets")
        operator.get_by_role("link", name="checkout").first.click()
        operator.get_by_role("button", name="Restart").click()
        expect(operator.locator("body")).to_contain_text("approv", ignore_case=True)
        expect(operator.get_by_role("button", name="Approve")).to_have_count(0)
        request = Approval.objects.get(actor_name="shop-operator", status="pending")

        open_list(other_approver, "Approvals")
        expect(other_approver.get_by_role("row").filter(has_text="billing-agent")).to_have_count(1)
        seen = other_approver.content()
        for url in request.get_absolute_url(), "/admin/", "/admin/audit/entry/":
            other_approver.goto(url)
            expect(other_approver.get_by_role("button", name="Approve")).to_have_count(0)
            seen += other_approver.content()
        assert [word for word in ("shop-operator", "till-7", "checkout", "app_restart") if word in seen] == []
        assert (shop.answers()[0]["pid"], Job.objects.count()) == (pid, jobs)

        open_list(approver, "Approvals")
        assert "ledger-1" not in approver.content()
        approver.get_by_role("link", name="app_restart").click()
        for part in "shop-operator asks", "till-7":
            expect(approver.locator("#content")).to_contain_text(part)
        approver.get_by_role("button", name="Approve").click()
        expect(approver.get_by_text("decided by shop-approver")).to_be_visible()

        eventually(Job.objects.filter(kind=Job.Kind.RESTART, status=Job.Status.SUCCEEDED).exists)
        assert shop.answers()[0]["pid"] != pid
        assert Job.objects.count() == jobs + 1
        assert Entry.objects.filter(actor_name="shop-operator", approver="shop-approver", outcome="ok").exists()
