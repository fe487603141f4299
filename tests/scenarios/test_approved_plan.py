"""An agent proposes a whole fix and leaves. A person on a phone reads it, approves it once, and sees it run."""

import json
import queue
import re

import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from playwright.sync_api import expect

from stardust_mcp.access.models import Approval, Membership
from stardust_mcp.access.scope import Level
from stardust_mcp.core.models import Receiver
from stardust_mcp.fleet.models import Node
from tests.file_edits.hosts import ETC, etc_of
from tests.runbooks.writing import write
from tests.support import official, rows
from tests.support.agent import Agent
from tests.support.browser import PATIENCE_MS
from tests.support.listener import Listener
from tests.support.shop import Shop

PHONE = {"width": 390, "height": 844}
SITE = "location / {\n  proxy_pass http://checkout;\n  proxy_read_timeout 5s;\n}\n"
PASSWORD = "a-night-on-call"
FIX = {
    "title": "Stop the 504s on checkout",
    "reason": "The connection pool has been full since 02:10.",
    "steps": [
        {
            "action": "file_edit",
            "params": {"tag": "web", "path": f"{ETC}/shop.conf", "edits": [{"old": "5s", "new": "30s"}]},
        },
        {"action": "config_set", "params": {"app_id": "checkout", "configs": {"POOL_SIZE": "40"}, "publish": True}},
        {"action": "runbook_clear_cache", "params": {}},
        {
            "action": "app_restart",
            "params": {"app_id": "checkout"},
            "expect": {"required": ["status"], "properties": {"status": {"const": "succeeded"}}},
        },
    ],
}


@pytest.fixture
def shop(worker, ssh_nodes, tmp_path):
    nodes = ssh_nodes(2, tags=["web"], writable_paths=[{"path": ETC}])
    for node in nodes:
        (etc_of(node) / "shop.conf").write_text(SITE)
        (node.sshd.home / "cache").mkdir()
        (node.sshd.home / "cache/page").touch()
    write("clear_cache", script="rm -f ~/cache/*", preview='echo "Would remove: $(ls ~/cache)"')
    with Shop(tmp_path / "shop", nodes) as shop:
        shop.nodes, releaser = nodes, Agent(rows.project(), level="operate")
        releaser.invoke("config_set", app_id="checkout", configs={"POOL_SIZE": "10"}, publish=True)
        assert shop.ship(releaser)["status"] == "succeeded"
        Node.objects.update(approval=Level.OPERATE)
        yield shop


@pytest.fixture
def pager(db):
    messages = queue.Queue()
    with Listener(lambda heard: messages.put(json.loads(heard.body)) or "") as listener:
        yield messages, f"json://127.0.0.1:{listener.port}"


@pytest.fixture
def phone(browser, django_user_model, db):
    """Of an approver of the project, who has no other right and is not logged in."""
    hashed = PBKDF2PasswordHasher().encode(PASSWORD, "test-salt", iterations=1)
    user = django_user_model.objects.create(username="maria", password=hashed)
    Membership.objects.create(project=rows.project(), user=user, role="approver")
    with browser.new_context(viewport=PHONE, is_mobile=True, has_touch=True, device_scale_factor=2) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


def state_of(shop):
    return {
        "files": {(etc_of(node) / "shop.conf").read_text() for node in shop.nodes},
        "cached": sum((node.sshd.home / "cache/page").exists() for node in shop.nodes),
        "pools": {answer["environment"]["POOL_SIZE"] for answer in shop.answers()},
    }


def test_one_approval_on_a_phone_runs_a_whole_fix_after_the_agent_has_gone(server, shop, pager, phone):
    messages, address = pager
    Receiver.objects.create(name="pager", url=address)
    with official.connect(server, Agent(rows.project(), level="operate", name="on-call").secret) as agent:
        assert agent.invoke("plan_submit", **FIX)["status"] == "held"

    phone.goto(re.search(r"Decide: (\S+)", messages.get(timeout=60)["message"])[1])
    phone.fill("[name=username]", "maria")
    phone.fill("[name=password]", PASSWORD)
    phone.press("[name=password]", "Enter")

    expect(phone.locator("#reason")).to_contain_text(FIX["title"])
    expect(phone.locator("#on-failure")).to_contain_text("Step 3 cannot be undone")
    for number, removed, added in (1, "timeout 5s;", "timeout 30s;"), (2, "10", "40"):
        expect(phone.locator(f"#call-{number} .sd-removed").last).to_contain_text(removed)
        expect(phone.locator(f"#call-{number} .sd-added").last).to_contain_text(added)
    for number, text in (3, "rm -f ~/cache/*"), (3, "Would remove: page"), (4, 'status is "succeeded"'):
        expect(phone.locator(f"#call-{number} pre", has_text=text).first).to_be_visible()
    assert phone.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert state_of(shop) == {"files": {SITE}, "cached": 2, "pools": {"10"}}

    phone.fill("[name=note]", "Go ahead.")
    phone.get_by_role("button", name="Approve").click()

    expect(phone.locator("#plan-status")).to_have_text("succeeded")
    expect(phone.locator("#outcome .approval-step .sd-badge")).to_have_text(["succeeded"] * 4)
    assert state_of(shop) == {"files": {SITE.replace("5s", "30s")}, "cached": 0, "pools": {"40"}}
    assert list(Approval.objects.values_list("decided_by", "note")) == [("maria", "Go ahead.")]
