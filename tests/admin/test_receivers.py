import json

import pytest
from django.contrib.auth.models import Permission
from playwright.sync_api import expect

from stardust_mcp.audit.models import Entry
from stardust_mcp.core.models import Receiver
from tests.support.listener import Listener

URL = "json://hooks:hunter2-key@127.0.0.1:9/path-secret"


def test_adding_a_receiver_is_audited_without_its_url(admin_client):
    admin_client.post("/admin/core/receiver/add/", {"name": "on-call", "url": URL, "enable": "on"})

    entry = Entry.objects.get()
    assert (entry.action, entry.actor_name) == ("receiver_create", "admin")
    assert entry.resources.split() == [f"receiver:{Receiver.objects.get().pk}"]
    assert "on-call" in entry.arguments
    assert "path-secret" not in entry.arguments


def test_the_url_is_never_shown_again(admin_client, admin_user):
    page = f"/admin/core/receiver/{Receiver.objects.create(name='on-call', url=URL).pk}/change/"
    shown = admin_client.get("/admin/core/receiver/").text + admin_client.get(page).text
    admin_user.is_superuser = False
    admin_user.save()
    admin_user.user_permissions.add(Permission.objects.get(codename="view_receiver"))
    to_a_viewer = admin_client.get(page).text

    assert "on-call" in shown
    assert "on-call" in to_a_viewer
    assert "path-secret" not in shown + to_a_viewer


def test_an_empty_url_keeps_the_stored_one(admin_client):
    receiver = Receiver.objects.create(name="on-call", url=URL)

    admin_client.post(f"/admin/core/receiver/{receiver.pk}/change/", {"name": "pager", "url": "", "enable": "on"})

    assert Receiver.objects.values_list("name", "url").get() == ("pager", URL)


@pytest.mark.parametrize("url", ["not a url", "nowhere://x", "json://[", "json://127.0.0.1:99999999999x"])
def test_a_url_that_apprise_does_not_know_is_refused(admin_client, url):
    assert "Apprise does not know" in admin_client.post("/admin/core/receiver/add/", {"name": "x", "url": url}).text


@pytest.mark.parametrize(("url", "hint"), [("http://127.0.0.1:9/x", "json://"), ("HTTPS://127.0.0.1:9/x", "jsons://")])
def test_a_plain_webhook_gets_a_hint(admin_client, url, hint):
    form = admin_client.post("/admin/core/receiver/add/", {"name": "x", "url": url}).context["adminform"].form

    assert hint in form.errors["url"][0]


@pytest.mark.parametrize(("status", "told"), [(200, "took the test message"), (403, "error=403")])
def test_the_test_button_tells_how_the_service_answered(admin_client, status, told):
    received = []
    with Listener(lambda heard: received.append(json.loads(heard.body)) or status) as service:
        receiver = Receiver.objects.create(name="on-call", url=f"json://127.0.0.1:{service.port}/path-secret")
        page = admin_client.post(f"/admin/core/receiver/{receiver.pk}/test/", follow=True).text

    assert (told in page, "path-secret" in page, received[0]["title"]) == (True, False, "Stardust MCP")


@pytest.mark.parametrize("stored", [True, False])
def test_the_test_goes_to_the_url_as_typed_and_saves_nothing(page, stored):
    paths = []
    with Listener(lambda heard: paths.append(heard.path) or 200) as service:
        base = f"json://127.0.0.1:{service.port}"
        row = stored and Receiver.objects.create(name="on-call", url=f"{base}/stored")
        page.goto(f"/admin/core/receiver/{row.pk}/change/" if row else "/admin/core/receiver/add/")
        page.locator("#id_url").fill(f"{base}/typed")

        page.get_by_role("button", name="Send a test").click()

        expect(page.get_by_text("took the test message")).to_be_visible(timeout=60_000)
    assert (paths, page.locator("#id_url").input_value()) == (["/typed"], f"{base}/typed")
    assert [each.url for each in Receiver.objects.all()] == [f"{base}/stored"] * stored
