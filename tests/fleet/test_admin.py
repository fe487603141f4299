import re

import pytest
from django.contrib.auth.models import Permission
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from playwright.sync_api import expect

from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet import ssh_key
from stardust_mcp.fleet.models import Command, Health, Node
from tests.fleet.test_enrolment import fingerprint, pinned
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import free_port

NEW_NODE = {"name": "web-9", "code": "a1", "kind": "ssh", "host": "web-9.example", "upgrade_channels": "{}"}


def url(name, *arguments):
    return reverse(f"admin:fleet_{name}", args=arguments)


def shown_key(client, node):
    return re.search(r'name="shown" value="([^"]+)"', client.post(url("node_scan", node.pk)).text)[1]


def test_enrolment_goes_from_an_upload_to_passed_tests_in_a_browser(page, box, sshd, tmp_path):
    (tmp_path / "config").write_text(
        f"Host app\nPort {box.port}\nProxyJump gate\nHost gate\nPort {sshd.port}\nHost *\nHostName 127.0.0.1\n"
    )
    page.goto(url("node_public_key"))
    for server in (box, sshd):
        server.authorize(page.locator(".sd-copyable pre").inner_text())
    page.goto(url("node_import_file"))
    page.set_input_files("[name=file]", tmp_path / "config")
    page.get_by_role("button", name="Import").click()
    page.get_by_role("link", name="Next: pin their host keys").click()

    for progress, server in (("2 of 2 done, 1 to look at", sshd), ("1 of 1 done", box)):
        expect(page.locator("output")).to_have_text(progress)
        expect(page.get_by_label(fingerprint(server))).to_be_checked()
        page.get_by_role("button", name="Pin the ticked keys").click()

    page.wait_for_url("**" + url("node_changelist"))
    rows.ssh_node(box, "dead", port=free_port())
    page.get_by_role("link", name="Test all").click()
    expect(page.locator("output")).to_have_text("3 of 3 done, 1 to look at")
    expect(page.locator("#checklist .sd-badge")).to_have_text(["tcp", "ok", "ok"])
    assert (pinned("gate"), pinned("app")) == ([sshd.host_key], [box.host_key])


def test_the_lists_actions_open_a_checklist_of_the_selected_nodes(admin_client, node):
    rows.local_node("unselected")
    for action, step in (("trust_selected", "node_scan"), ("test_selected", "node_connect")):
        reply = admin_client.post(url("node_changelist"), {"action": action, "_selected_action": [node.pk]})
        assert re.findall(r'data-step="([^"]+)"', reply.text) == [url(step, node.pk)]


def test_a_changed_key_is_shown_beside_the_old_one_and_is_not_ticked(admin_client, box, sshd):
    cells = admin_client.post(url("node_scan", rows.ssh_node(box, host_key=[sshd.host_key]).pk)).text
    assert (fingerprint(box) in cells, fingerprint(sshd) in cells, "checked" in cells) == (True, True, False)


def test_a_key_is_not_pinned_once_its_node_points_elsewhere(admin_client, box):
    node = rows.ssh_node(box, host_key=[])
    shown = shown_key(admin_client, node)
    Node.objects.update(port=free_port())
    assert "was changed after its key" in admin_client.post(url("node_pin"), {"shown": shown}, follow=True).text
    assert "Nothing was pinned" in admin_client.post(url("node_pin"), {"shown": "made up"}, follow=True).text
    assert pinned("web-1") == []


def test_a_refused_upload_says_why(admin_client):
    upload = SimpleUploadedFile("config", b"Host a\nMatch exec true\n")
    assert "Line 2: Match and Include" in admin_client.post(url("node_import_file"), {"file": upload}).text


def test_an_import_needs_the_right_to_change_nodes_too(client, db, django_user_model):
    user = django_user_model.objects.create(username="adder", is_staff=True)
    user.user_permissions.add(Permission.objects.get(codename="add_node"))
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    assert client.get(url("node_import_file")).status_code == 403


def test_the_page_of_the_platforms_key_shows_only_the_public_half(admin_client):
    text = admin_client.get(url("node_public_key")).text
    assert (ssh_key.public_key() in text, "PRIVATE" in text) == (True, False)


def test_a_node_without_a_project_goes_to_the_default_one(admin_client):
    assert admin_client.post(url("node_add"), NEW_NODE).status_code == 302
    node = Node.objects.get()
    assert (node.project.name, Entry.objects.get(action="node_create").resources.strip()) == ("default", node.label)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"host": "-oProxyCommand=x"}, "not a host name"),
        ({"port": "99999999999999999999"}, "less than or equal"),
        ({"kind": "other"}, "valid choice"),
        ({"host_key": "ssh-ed25519 nonsense"}, "not a host key"),
        ({"upgrade_channels": '{"a": "\\u0000"}'}, "NUL"),
    ],
)
def test_a_bad_value_is_named_in_the_form(admin_client, fields, words):
    assert words in admin_client.post(url("node_add"), NEW_NODE | fields).text
    assert not Node.objects.exists()


def test_probe_now_stores_fresh_figures(admin_client, node):
    assert "web-1 is online" in admin_client.post(url("node_probe", node.pk), follow=True).text
    assert Health.objects.get().status == "online"


def test_a_waiting_command_is_cancelled_once(admin_client, node):
    sent = Agent(node, level="shell").invoke("node_send_command", node_id=node.pk, command="true", timeout=0)
    replies = [admin_client.post(url("command_cancel", sent["command_id"]), follow=True).text for _ in range(2)]
    assert ("was cancelled" in replies[0], "has ended already" in replies[1]) == (True, True)
    assert Command.objects.get().status == "cancelled"
