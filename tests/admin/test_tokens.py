import re
import shlex
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from stardust_mcp.access.models import Grant, Token
from stardust_mcp.access.principal import as_if_active
from stardust_mcp.audit.models import Entry
from stardust_mcp.home import CHECKOUT
from tests.support import rows
from tests.support.agent import Agent

LIST = "/admin/access/token/"
FORM = {"name": "ci", "lifetime": "24h", "tools": "compact", "actions": "*"}
WARNING = "which is control of the platform"


def secret_in(reply):
    (secret,) = set(re.findall(r"sdmcp_\w{32}", reply.text))
    return secret


def edit_form(token, **changes):
    """The token's page as it would be posted untouched."""
    grants = list(token.grants.all())
    fields = {"name": token.name, "tools": token.tools, "actions": token.actions}
    fields |= {"grants-TOTAL_FORMS": len(grants), "grants-INITIAL_FORMS": len(grants)}
    for number, grant in enumerate(grants):
        fields |= {
            f"grants-{number}-id": grant.pk,
            f"grants-{number}-level": grant.level,
            f"grants-{number}-enable": "on",
        }
    return fields | changes


def test_one_page_issues_a_token_with_its_grants(admin_client):
    node, other = rows.local_node("web-1"), rows.local_node("web-2")

    admin_client.post(f"{LIST}add/", FORM | {"nodes": [node.pk, other.pk], "node_level": 2, "all_apps": "on"})

    token = Token.objects.get()
    assert as_if_active(token.pk).scope.grants == {("node", node.pk, 2), ("node", other.pk, 2), ("app", 0, 1)}
    assert timedelta(hours=23) < token.expire_time - timezone.now() <= timedelta(hours=24)
    assert list(Entry.objects.order_by("pk").values_list("action", "actor_name")) == [
        (action, "admin") for action in ("token_create", *["grant_create"] * 3)
    ]


def test_the_secret_is_shown_once_and_kept_nowhere(admin_client):
    reply = admin_client.post(f"{LIST}add/", FORM | {"lifetime": "never"})

    secret, token = secret_in(reply), Token.objects.get(expire_time=None)
    assert "no-store" in reply["Cache-Control"]
    later = [admin_client.get(url).text for url in (LIST, f"{LIST}{token.pk}/change/")]
    assert secret not in str([later, reply.cookies, dict(admin_client.session), list(Entry.objects.values())])


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "TAKEN"},
        {"name": "a\0b"},
        {"nodes": ["9" * 30]},
        {"nodes": ["\0"]},
        {"node_level": "7"},
        {"lifetime": "1000y"},
        {"actions": "node_serch"},
        {"networks": "the office"},
        {"rate": "9" * 30},
    ],
)
def test_a_wrong_form_comes_back_as_typed_and_issues_nothing(admin_client, wrong):
    Agent(name="taken")
    project = rows.project("picked")

    reply = admin_client.post(f"{LIST}add/", FORM | {"projects": [project.pk]} | wrong)

    (message,) = (error for errors in reply.context["form"].errors.values() for error in errors)
    assert message[:12] in reply.text.replace("&#x27;", "'")
    assert re.search(r"selected>\s*picked", reply.text)
    assert Token.objects.count() == 1


@pytest.mark.parametrize(("level", "warned"), [(3, True), (2, False)])
def test_shell_on_a_local_node_is_warned_of_with_the_secret_and_on_the_page(admin_client, level, warned):
    project = rows.local_node().project

    issued = admin_client.post(f"{LIST}add/", FORM | {"projects": [project.pk], "project_level": level})
    page = admin_client.get(f"{LIST}{Token.objects.get().pk}/change/")

    assert (WARNING in issued.text, WARNING in page.text) == (warned, warned)


def test_the_picker_searches_for_whoever_may_grant(staff):
    node = rows.local_node("Web-1")
    rows.local_node("db-1")
    url = f"{LIST}pick/?type=node&term=web"

    for permission in ("add_token", "change_token"):
        assert staff(permission).get(url).json() == {"results": [{"id": node.pk, "text": "Web-1"}]}
    assert staff("view_token").get(url).status_code == 403


def test_the_page_shows_the_highest_level_on_each_row_and_nothing_else(admin_client):
    inside, _beside = rows.local_node("web-1"), rows.local_node("web-2")
    rows.local_node("outside", project=rows.project("other"))
    agent = Agent(inside.project)
    agent.grant(inside, "shell")
    Grant.objects.filter(pk=agent.grant("node", "operate").pk).update(enable=False)

    shown = admin_client.get(f"{LIST}{agent.token.pk}/change/").context

    assert [(group.level, group.kind, [row.name for row in group.first]) for group in shown["covered"]] == [
        ("read", "project", ["shop"]),
        ("shell", "node", ["web-1"]),
        ("read", "node", ["web-2"]),
    ]
    assert shown["callable_actions"] == [action["name"] for action in agent.tool("list_actions")["actions"]]


def test_the_latest_calls_are_its_own_and_only_for_those_who_may_read_the_audit(staff):
    agent = Agent()
    agent.tool("search_resources", keyword="its-own")
    Agent().tool("search_resources", keyword="another's")
    url = f"{LIST}{agent.token.pk}/change/"

    shown = staff("view_token", "view_entry").get(url).text

    assert ("its-own" in shown, "another&#x27;s" in shown) == (True, False)
    assert "its-own" not in staff("view_token").get(url).text


def test_reset_replaces_the_secret(admin_client):
    agent = Agent()

    secret = secret_in(admin_client.post(f"{LIST}{agent.token.pk}/reset/"))

    assert agent.rpc("ping").status_code == 401
    agent.secret = secret
    assert agent.rpc("ping").status_code == 200


def test_saving_a_page_opened_earlier_does_not_enable_a_disabled_token(admin_client):
    token = Agent().token
    admin_client.post(f"{LIST}{token.pk}/disable/")

    admin_client.post(f"{LIST}{token.pk}/change/", edit_form(token, name="renamed", enable="on"))

    assert Token.objects.values_list("name", "enable").get() == ("renamed", False)
    admin_client.post(f"{LIST}{token.pk}/enable/")
    assert Token.objects.get().enable


@pytest.mark.parametrize(("day", "status"), [("0001-01-01", 401), ("9999-12-31", 200)])
def test_any_expiry_can_be_saved_and_shown(admin_client, day, status):
    agent = Agent()
    form = edit_form(agent.token, expire_time_0=day, expire_time_1="12:00")

    assert "was changed" in admin_client.post(f"{LIST}{agent.token.pk}/change/", form, follow=True).text
    assert agent.rpc("ping").status_code == status


def test_grants_are_added_changed_and_removed_with_the_tokens_own_permission(staff):
    editor, token, node = staff("change_token"), Agent().token, rows.local_node()

    editor.post(f"{LIST}{token.pk}/add-grants/", {"nodes": [node.pk], "node_level": 3})
    assert as_if_active(token.pk).scope.grants == {("node", node.pk, 3)}
    editor.post(f"{LIST}{token.pk}/change/", edit_form(token, **{"grants-0-level": 1}))
    assert as_if_active(token.pk).scope.grants == {("node", node.pk, 1)}
    editor.post(f"{LIST}{token.pk}/change/", edit_form(token, **{"grants-0-DELETE": "on"}))

    assert not as_if_active(token.pk).scope.grants
    by_editor = Entry.objects.filter(kind="change", actor_kind="user").order_by("pk").values_list("action", flat=True)
    assert list(by_editor) == ["grant_create", "grant_change", "grant_delete"]


def test_a_deleted_tokens_calls_stay_in_the_audit(admin_client):
    agent = Agent("node", name="ci")
    agent.tool("list_actions")

    admin_client.post(f"{LIST}{agent.token.pk}/delete/", {"post": "yes"})

    assert not Token.objects.exists()
    assert "list_actions" in admin_client.get("/admin/audit/entry/?token=ci").context["table"]


def test_selected_tokens_are_disabled_at_once(admin_client):
    first, second, spared = Agent(), Agent(), Agent()

    admin_client.post(LIST, {"action": "disable_selected", "_selected_action": [first.token.pk, second.token.pk]})

    assert [each.rpc("ping").status_code for each in (first, second, spared)] == [401, 401, 200]


@pytest.mark.parametrize("state", ["active", "expired", "disabled"])
def test_the_list_filters_by_state(admin_client, state):
    Agent(name="active")
    Agent(name="expired", expire_time=timezone.now())
    Agent(name="disabled", enable=False, expire_time=timezone.now())

    listed = admin_client.get(f"{LIST}?state={state}").context["cl"].result_list

    assert [(token.name, token.state) for token in listed] == [(state, state)]


def test_the_list_takes_as_many_queries_for_one_token_as_for_six(admin_client):
    def queries_with_more(count):
        for _ in range(count):
            Agent(rows.project(), "node")
        with CaptureQueriesContext(connection) as queries:
            assert "read on project shop" in admin_client.get(LIST).text
        return len(queries)

    assert queries_with_more(1) == queries_with_more(5)


def test_a_grant_that_is_added_again_is_held_once(admin_client):
    token, node = Agent().token, rows.local_node()
    url, form = f"{LIST}{token.pk}/add-grants/", {"nodes": node.pk, "node_level": 2}

    admin_client.post(url, form)
    token.grants.update(enable=False)
    admin_client.post(url, form)

    assert list(token.grants.values_list("resource_id", "level", "enable")) == [(node.pk, 2, True)]


@pytest.mark.parametrize("tools", ["compact", "direct", "remote"])
def test_the_curl_line_lists_the_tokens_nodes(admin_client, tools):
    agent = Agent(rows.local_node("web-1"), tools=tools)
    rows.local_node("db-1")
    shown = admin_client.post(f"{LIST}{agent.token.pk}/reset/").context
    agent.secret, body = shown["secret"], shlex.split(shown["snippets"][-1][-1])[-1]

    reply = agent.post(body, revision=None).text

    assert ("web-1" in reply, "db-1" in reply) == (True, False)
    assert tools != "compact" or body in (CHECKOUT / "docs/clients.md").read_text()
