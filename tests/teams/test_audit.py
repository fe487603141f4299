from contextlib import suppress

import pytest

from stardust_mcp import cli
from stardust_mcp.access.scope import Level
from stardust_mcp.audit import chain
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.record import signature_of
from tests.support.agent import Agent, Refused
from tests.teams.people import Person, url


def test_logins_refused_pages_and_logouts_are_recorded(teammate, vault):
    teammate.open(vault)
    teammate.client.get(url(vault, "add"))
    teammate.client.post("/admin/logout/")
    recorded = Entry.objects.filter(actor_name="teammate").order_by("pk").values_list("action", "outcome")
    assert list(recorded) == [("login", "ok"), ("admin_page", "denied"), ("admin_page", "denied"), ("logout", "ok")]


@pytest.mark.usefixtures("run")
def test_createsuperuser_is_recorded_without_the_password(monkeypatch):
    monkeypatch.setenv("DJANGO_SUPERUSER_PASSWORD", "a long password")
    monkeypatch.setattr("sys.argv", ["stardust-mcp", "createsuperuser", "--noinput", "--username=root", "--email="])
    cli.main()
    entry = Entry.objects.get()
    assert (entry.action, entry.actor_kind) == ("user_create", "command-line")
    assert '"root"' in entry.arguments and "long password" not in entry.arguments


def test_a_member_sees_the_rows_that_concern_only_their_projects(shop, node, vault, outsider):
    viewer, auditor = Person("viewer", (shop, "viewer")), Person("auditor", permissions=["view_entry"])
    login, agent = Entry.objects.last(), Agent(node, vault, level="shell", approval=Level.SHELL)
    entries = []
    for nodes in [node], [vault], [node, vault]:
        agent.refusal("node_run_many", node_ids=[each.pk for each in nodes], command="true")
        entries.append(Entry.objects.last())
    entries.append(login)
    assert list(map(viewer.sees, entries)) == [True, False, False, False]
    assert list(map(outsider.sees, entries)) == [False, True, False, False]
    assert all(map(auditor.sees, entries))
    viewer.join(vault.project, "viewer")
    assert list(map(viewer.sees, entries)) == [True, True, True, False]


def test_a_refused_call_shows_its_tokens_owner_nothing_of_the_other_project(teammate, shop, vault, outsider):
    agent, shown = Agent(shop, owner=teammate.user), []
    for reference in vault.pk, vault.pk + 1:
        with suppress(Refused):
            agent.tool("get_resource", resource_type="node", resource_id=reference)
        entry = Entry.objects.last()
        assert (entry.outcome, teammate.sees(entry), outsider.sees(entry)) == ("denied", True, False)
        shown += [teammate.open(entry).text, teammate.client.get(url(Entry, "changelist")).text]
    assert not any("vault-1" in page for page in shown)


@pytest.mark.parametrize(
    ("version", "change"),
    [
        (3, {"projects": "99"}),
        (3, {"projects": ""}),
        (3, {"version": 1}),
        (3, {"version": 1, "projects": ""}),
        (1, {"projects": "99"}),
        (1, {"version": 2}),
    ],
)
def test_a_change_to_who_sees_a_row_is_found(run, owner, node, version, change):
    owner.edit(node, remark="edited")
    entry = Entry.objects.get(action="node_change")
    if version == 1:
        entry.version, entry.projects = 1, ""
        entry.signature = signature_of(entry)
        entry.save()
    chain.seal()
    assert run("audit", "verify").code == 0
    Entry.objects.filter(pk=entry.pk).update(**change)
    ran = run("audit", "verify")
    assert ran.code and f"Row {entry.pk} was changed" in ran.err
