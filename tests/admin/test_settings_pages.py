"""The switches, the catalogue, users, and what the home page says of the installation."""

import json

from django.contrib.auth.models import Group, User

from stardust_mcp.access.models import Switches
from stardust_mcp.audit.models import Entry
from stardust_mcp.dispatch import registry
from stardust_mcp.monitor.models import Alarm
from tests.support.agent import Agent
from tests.support.world import World

SWITCHES = "/admin/access/switches/1/change/"
PASSWORD = "a long and unusual phrase"


def test_the_switches_work_in_a_new_database_and_are_audited_once(admin_client):
    assert "MCP is switched off" in admin_client.get("/admin/").text

    admin_client.post(SWITCHES, {"enable_mcp": "on", "action_set": "node"})

    assert Switches.objects.values_list("enable_mcp", "action_set").get() == (True, "node")
    assert Entry.objects.values_list("action", "actor_name").get() == ("switches_change", "admin")
    assert "switches_change" in admin_client.get("/admin/audit/entry/?resource=switches:1").text
    assert "MCP is switched off" not in admin_client.get("/admin/").text


def test_a_mistyped_action_set_is_refused_with_a_hint(admin_client):
    assert "node_search" in admin_client.post(SWITCHES, {"enable_mcp": "on", "action_set": "node_serch"}).text
    assert not Switches.objects.exists()


def test_the_catalogue_has_every_action_and_tells_which_are_enabled(admin_client):
    Switches.objects.create(pk=1, action_set="node_search")

    modules = admin_client.get("/admin/access/switches/catalogue/").context["modules"]

    enabled = {each["action"].name: each["enabled"] for actions in modules.values() for each in actions}
    assert enabled == {name: name == "node_search" for name in registry.actions}


def test_a_new_user_can_log_in_and_no_password_reaches_the_audit(admin_client, client):
    group = Group.objects.create(name="approvers")
    passwords = {"password1": PASSWORD, "password2": PASSWORD}

    admin_client.post("/admin/auth/user/add/", {"username": "on-call", "groups": [group.pk]} | passwords)
    user = User.objects.get(username="on-call")
    admin_client.post(f"/admin/auth/user/{user.pk}/password/", passwords)

    created, changed = Entry.objects.filter(kind="change").order_by("pk")
    assert (created.action, json.loads(created.arguments)["groups"]) == ("user_create", ["approvers"])
    assert changed.action == "user_change"
    assert PASSWORD not in created.arguments + changed.arguments
    assert client.post("/admin/login/", {"username": "on-call", "password": PASSWORD}).status_code == 302


def test_deleting_several_rows_records_each(admin_client):
    keys = [Group.objects.create(name=name).pk for name in ("one", "two")]

    admin_client.post("/admin/auth/group/", {"action": "delete_selected", "_selected_action": keys, "post": "yes"})

    recorded = Entry.objects.filter(action="group_delete").values_list("resources", flat=True)
    assert {labels.strip() for labels in recorded} == {f"group:{pk}" for pk in keys}


def test_the_home_page_shows_open_alarms_and_no_ended_one(admin_client):
    World(Agent())
    alarm = Alarm.open().first()
    assert alarm.get_absolute_url() in admin_client.get("/admin/").text

    Alarm.objects.update(status="Recovered")

    assert alarm.get_absolute_url() not in admin_client.get("/admin/").text
