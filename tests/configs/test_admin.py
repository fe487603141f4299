import pytest
from django.contrib.auth.models import Permission

from stardust_mcp.audit.models import Entry
from stardust_mcp.configs.models import ConfigVersion, Draft
from tests.admin.pages import form_in, open_form

SECRET = "s3cr3t-0f-ours"


@pytest.fixture
def url(app):
    return f"/admin/configs/configuration/{app.pk}/"


def test_a_person_adds_publishes_edits_and_rolls_back(page, url, writer):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(url + "change/")
    page.get_by_role("link", name="Add a key").click()
    page.fill("[name=key]", "BANNER")
    page.fill("[name=value]", "\ntwo\nlines ")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Publish", exact=True).click()
    page.get_by_role("link", name="Edit", exact=True).click()
    assert writer.in_effect == {"BANNER": page.input_value("[name=value]")} == {"BANNER": "\ntwo\nlines "}

    page.fill("[name=value]", "other")
    page.check("[name=publish]")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Version 1").click()
    assert writer.in_effect == {"BANNER": "other"}

    page.get_by_role("button", name="Roll back to this version").click()
    page.get_by_text("Published version 3.").wait_for()
    assert writer.in_effect == {"BANNER": "\ntwo\nlines "}
    recorded = Entry.objects.filter(actor_name="admin", action__startswith="config_").order_by("pk")
    names = [each.tool or each.action for each in recorded]
    assert names == ["config_stage", "config_publish", "config_publish", "config_rollback"]


def test_no_page_holds_a_secret(admin_client, url, writer):
    writer.publish(PIN={"value": "Q7z!", "secret": True}, DATABASE_URL="postgres://u:hunter@db/x")
    writer.stage(API_KEY=SECRET)
    version = f"/admin/configs/configversion/{ConfigVersion.objects.get().pk}/change/"
    forms = [f"{url}entry/?key={key}" for key in ("PIN", "DATABASE_URL", "API_KEY")]

    for address in [url + "change/", version, *forms]:
        reply = admin_client.get(address)
        assert reply.status_code == 200
        assert not any(secret in reply.text for secret in ("Q7z!", "hunter", SECRET)), address


@pytest.mark.parametrize(
    ("key", "value", "form"),
    [
        ("API_KEY", SECRET, {"secret": "on"}),
        ("DATABASE_URL", f"postgres://u:{SECRET}@db/x", {}),
        ("LINES", "a\r\nb\nc", {"value": "a\r\nb\r\nc"}),
    ],
)
def test_a_new_comment_keeps_a_value_that_the_form_cannot_hold(admin_client, url, writer, key, value, form):
    writer.publish(**{key: value})

    admin_client.post(f"{url}entry/?key={key}", {"comment": "why", "publish": "on", **form})

    assert (writer.in_effect, writer.invoke("config_get")["records"][0]["comment"]) == ({key: value}, "why")


def test_unticking_secret_does_not_reveal_the_value(admin_client, url, writer):
    writer.publish(LICENCE={"value": SECRET, "secret": True})

    page = admin_client.post(f"{url}entry/?key=LICENCE", {"publish": "on"}).text

    assert ("needs a value" in page, SECRET in page, writer.sees()) == (True, False, {"LICENCE": "[MASKED]"})


def test_adding_a_key_that_exists_keeps_both_its_value_and_what_was_typed(admin_client, url, writer):
    writer.publish(A="1")

    page = admin_client.post(url + "entry/", {"key": "A", "value": "typed text", "publish": "on"}).text

    assert ("exists already" in page, "typed text" in page, writer.in_effect) == (True, True, {"A": "1"})


def test_a_person_is_not_bound_by_the_keys_that_tokens_may_write(admin_client, app, url, writer):
    app.writable_keys = ["LOG_LEVEL"]
    app.save()

    admin_client.post(url + "entry/", {"key": "PATH", "value": "/opt/bin", "publish": "on"})

    assert writer.in_effect == {"PATH": "/opt/bin"}


def test_a_removal_is_staged_and_can_be_discarded(admin_client, url, writer):
    writer.publish(A="1")
    admin_client.post(url + "remove/", {"key": "A"})
    assert writer.invoke("config_history")["staged"][0]["change"] == "removed"

    admin_client.post(url + "discard/")

    assert (Draft.objects.count(), writer.in_effect) == (0, {"A": "1"})


def test_a_read_only_config_refuses_people_too(admin_client, app, url, writer):
    writer.stage(A="1")
    app.config_read_only = True
    app.save()

    for button in ("publish/", "discard/"):
        assert "The config of checkout is read-only." in admin_client.post(url + button, follow=True).text
    assert (Draft.objects.count(), writer.in_effect) == (1, {})


def test_a_viewer_changes_nothing(client, django_user_model, url, writer):
    writer.publish(A="1")
    user = django_user_model.objects.create_user("viewer", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__startswith="view_"))
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    roll_back = f"/admin/configs/configversion/{ConfigVersion.objects.get().pk}/roll-back/"

    assert client.get(url + "change/").status_code == 200
    for address in [roll_back, *(f"{url}{each}/" for each in ("entry", "remove", "publish", "discard"))]:
        assert client.post(address).status_code == 403


@pytest.mark.parametrize("button", ["publish", "discard"])
def test_a_button_does_not_take_along_what_was_staged_after_its_page_was_opened(admin_client, url, writer, button):
    writer.stage(SEEN="1")
    form = open_form(admin_client, f"{url}change/", f"{url}{button}/")
    writer.stage(UNSEEN="2")

    assert "added UNSEEN" in admin_client.post(f"{url}{button}/", form, follow=True).text
    assert (writer.in_effect, Draft.objects.count()) == ({}, 1)

    admin_client.post(f"{url}{button}/", open_form(admin_client, f"{url}change/", f"{url}{button}/"))
    assert not Draft.objects.exists()


def test_a_keys_form_is_refused_once_if_the_config_has_changed(admin_client, url, writer):
    writer.publish(MODE="old")
    address = f"{url}entry/?key=MODE"
    form = open_form(admin_client, address) | {"value": "mine", "publish": "on"}
    writer.publish(MODE="theirs")

    refused = admin_client.post(address, form)
    assert ("changed MODE" in refused.text, writer.in_effect) == (True, {"MODE": "theirs"})

    admin_client.post(address, form_in(refused, address))
    assert writer.in_effect == {"MODE": "mine"}


def test_an_agent_publishes_only_what_it_has_read(writer):
    writer.stage(SEEN="1")
    read = writer.invoke("config_history")["fingerprint"]
    writer.stage(SEEN="2")

    assert "has changed" in writer.refusal("config_set", configs={}, publish=True, fingerprint=read).message
    writer.invoke("config_set", configs={}, publish=True, fingerprint=writer.invoke("config_history")["fingerprint"])
    assert writer.in_effect == {"SEEN": "2"}


@pytest.mark.parametrize(
    "typed",
    [
        {"key": "PIN", "value": SECRET, "secret": "on"},
        {"key": "DB_PASSWORD", "value": SECRET},
        {"key": "DB", "value": f"postgres://u:{SECRET}@db/x"},
    ],
)
def test_a_refused_form_does_not_hold_the_secret_that_was_typed(admin_client, url, typed):
    refused = admin_client.post(f"{url}entry/", typed | {"scope": "no such scope!"})

    assert (SECRET in refused.text, "Type it again" in refused.text) == (False, True)
    admin_client.post(f"{url}entry/", form_in(refused, f"{url}entry/") | {"scope": ""})
    assert not Draft.objects.exists()


def test_the_first_publish_can_be_undone(admin_client, writer):
    writer.publish(MODE="wrong")
    first = f"/admin/configs/configversion/{ConfigVersion.objects.get().pk}/"

    admin_client.post(f"{first}undo/", open_form(admin_client, f"{first}change/", f"{first}undo/"))
    assert (writer.in_effect, ConfigVersion.objects.latest("number").restored_from) == ({}, 0)

    writer.publish(MODE="right")
    admin_client.post(f"{first}undo/")
    assert writer.in_effect == {"MODE": "right"}
    assert writer.invoke("config_rollback", version=0)["changes_total"] == 1
