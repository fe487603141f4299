import re

import pytest
from django.contrib.auth.models import Permission

from stardust_mcp.catalog.models import App, AppSecret, Instance, ServiceProvider
from stardust_mcp.catalog.services import healthy_providers
from tests.support.agent import Agent


def page_of(row):
    return f"/admin/catalog/{row._meta.model_name}/{row.pk}/"


@pytest.fixture
def editor(client, django_user_model, db):
    """May edit apps, and nothing else."""
    user = django_user_model.objects.create_user("editor", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__in=["view_app", "change_app"]))
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    return client


def test_an_apps_page_shows_its_instances_services_and_config_version(admin_client, app, program):
    program.post("instances/heartbeat", client="<b>web-1</b>")
    program.register()
    Agent(app, level="operate").invoke("config_set", app_id=app.pk, configs={"A": "1"}, publish=True)

    page = admin_client.get(page_of(app) + "change/").text

    assert all(text in page for text in ("&lt;b&gt;web-1&lt;/b&gt;", "checkout-api", "Version 1"))
    assert program.secret not in page


def test_editing_apps_gives_neither_their_panels_nor_a_secret(editor, app, program):
    program.post("instances/heartbeat", client="web-1")

    assert "web-1" not in editor.get(page_of(app) + "change/").text
    for button in ("issue-secret", "issue-ingest-secret", "revoke-secret"):
        assert editor.post(f"{page_of(app)}{button}/").status_code == 403


@pytest.mark.parametrize(("button", "status"), [("issue-secret", 200), ("issue-ingest-secret", 403)])
def test_a_secret_issued_in_the_admin_works_until_it_is_revoked(admin_client, app, button, status):
    secret = re.search(r"sdapp_\w{32}", admin_client.post(f"{page_of(app)}{button}/").text)[0]
    headers = {"Authorization": f"Bearer {secret}"}
    assert admin_client.get("/api/v1/config", headers=headers).status_code == status

    admin_client.post(page_of(app) + "revoke-secret/", {"id": AppSecret.objects.get().pk})

    assert admin_client.get("/api/v1/config", headers=headers).status_code == 401


@pytest.mark.parametrize(
    ("typed", "stored"),
    [('{"a": "b"}', {"a": "b"}), ("", {}), ("[1]", None), (r'{"a": "\u0000"}', None), (r'{"\ud800": "b"}', None)],
)
def test_named_commands_are_stored_or_refused_in_the_form(admin_client, app, typed, stored):
    reply = admin_client.post(page_of(app) + "change/", {"name": "new", "project": app.project_id, "commands": typed})

    app.refresh_from_db()
    assert (reply.status_code, app.name, app.commands) == (
        (200, "checkout", {}) if stored is None else (302, "new", stored)
    )


def test_switching_a_provider_off_takes_it_out_of_rotation(admin_client, program):
    admin_client.post(page_of(program.register()) + "change/", {"weight_override": ""})

    assert (ServiceProvider.objects.count(), healthy_providers().count()) == (1, 0)


def test_an_app_is_deleted_with_all_that_it_reported(admin_client, app, program):
    program.poll()
    program.register()
    Agent(app, level="operate").invoke("config_set", app_id=app.pk, configs={"API_KEY": "0123456789"}, publish=True)

    admin_client.post(page_of(app) + "delete/", {"post": "yes"})

    assert [model.objects.count() for model in (App, AppSecret, Instance, ServiceProvider)] == [0, 0, 0, 0]
