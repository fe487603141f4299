import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.utils import timezone
from django.utils.html import strip_tags

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Membership, Switches, Token
from stardust_mcp.catalog.models import ServiceProvider
from stardust_mcp.core.models import Receiver
from stardust_mcp.fleet.models import Node
from stardust_mcp.gateway.models import Route
from stardust_mcp.releases.models import DeploySet, Install
from tests.admin.pages import form_in, open_form
from tests.support import rows
from tests.support.agent import Agent
from tests.support.world import World

admin.autodiscover()


def url_of(row):
    return admin.site.get_model_admin(type(row)).url("change", row.pk)


def changes_in(reply):
    assert reply.status_code == 200
    return " ".join(
        strip_tags(reply.text.partition('id="stale"')[2].partition("</section>")[0].replace("<", " <")).split()
    )


@pytest.mark.slow
def test_a_form_is_saved_as_it_was_opened_and_refused_once_its_row_is_disabled(admin_client):
    World(Agent.with_everything())

    for model in (Token, Node, Route, ServiceProvider, DeploySet):
        row = model.objects.filter(enable=True).last()
        assert admin_client.post(url_of(row), open_form(admin_client, url_of(row))).status_code == 302, model
        form = open_form(admin_client, url_of(row))
        model.objects.filter(pk=row.pk).update(enable=False)

        assert "Enabled no" in changes_in(admin_client.post(url_of(row), form)), model
        assert not model.objects.get(pk=row.pk).enable


def test_a_refused_form_keeps_what_was_typed_and_stays_refused(admin_client):
    url = url_of(Switches.load())
    form = open_form(admin_client, url) | {"action_set": "node"}
    Switches.objects.create(pk=1, enable_mcp=True)

    refused = admin_client.post(url, form)
    again = form_in(refused, url)

    assert ("EnableMcp yes" in changes_in(refused), again["action_set"]) == (True, "node")
    assert changes_in(admin_client.post(url, again))
    assert Switches.objects.values_list("enable_mcp", "action_set").get() == (True, "*")


def test_a_form_that_was_refused_for_a_typo_still_notices_a_change(admin_client):
    node = rows.local_node()
    url = url_of(node)
    corrected = form_in(admin_client.post(url, open_form(admin_client, url) | {"port": "x"}), url) | {"port": 22}
    Node.objects.update(remark="<b>theirs</b>")

    assert "Remark &lt;b&gt;theirs" in changes_in(admin_client.post(url, corrected))


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda member: Membership.objects.update(role="viewer"), "Role: viewer"),
        (lambda member: member.delete(), "ann as admin removed"),
        (lambda member: member.project.members.create(group=Group.objects.create(name="ops"), role="admin"), "added"),
    ],
    ids=["changed", "removed", "added"],
)
def test_a_change_in_an_inline_makes_the_form_stale(admin_client, change, shown):
    member = rows.project().members.create(user=User.objects.create_user("ann"), role="admin")
    form = open_form(admin_client, url_of(member.project))
    change(member)
    stored = list(Membership.objects.values())

    assert shown in changes_in(admin_client.post(url_of(member.project), form))
    assert list(Membership.objects.values()) == stored


def test_a_secret_that_changed_is_named_and_not_shown(admin_client):
    receiver = Receiver.objects.create(name="chat", url="json://127.0.0.1:9/old-secret")
    form = open_form(admin_client, url_of(receiver))
    Receiver.objects.update(url="json://127.0.0.1:9/new-secret")

    refused = admin_client.post(url_of(receiver), form)

    assert ("[MASKED]" in changes_in(refused), "-secret" in refused.text) == (True, False)


def test_what_the_platform_updates_by_itself_makes_no_form_stale(admin_client, admin_user):
    agent = Agent.with_everything()
    World(agent)
    edited = [agent.token, admin_user, ServiceProvider.objects.last(), Install.objects.last().deploy]
    forms = {url_of(row): open_form(admin_client, url_of(row)) for row in edited}

    agent.rpc("ping")
    User.objects.update(last_login=timezone.now())
    ServiceProvider.objects.update(healthy=False, update_time=timezone.now())
    Install.objects.update(state=Install.State.CHANGING, checked_at=timezone.now(), detail="Starting.")

    assert [admin_client.post(url, form).status_code for url, form in forms.items()] == [302] * 4


def test_a_script_that_sends_only_the_fields_is_served_and_a_damaged_form_is_not(admin_client):
    token = Agent().token
    form = open_form(admin_client, url_of(token)) | {"remark": "edited"}
    tokens.set_enabled(token, False)

    assert admin_client.post(url_of(token), form | {"_opened_with": "damaged"}).status_code == 200
    del form["_opened_with"]
    assert admin_client.post(url_of(token), form).status_code == 302
    assert Token.objects.values_list("remark", "enable").get() == ("edited", False)
