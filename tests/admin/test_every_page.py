"""Every admin URL, for those with platform-wide permissions or none. None is listed by name to be covered."""

import re

import pytest
from axes.models import AccessAttempt
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import Group, Permission
from django.db import IntegrityError, models, transaction
from django.db.models.functions import Concat
from django.urls import reverse

from stardust_mcp.admin_ui import ui
from stardust_mcp.core.fields import EncryptedTextField
from stardust_mcp.core.models import Receiver
from stardust_mcp.fleet import ssh_key
from tests.admin.pages import Page, admin_routes, paths_of
from tests.support.agent import Agent
from tests.support.tables import Snapshot
from tests.support.world import MARK, World

admin.autodiscover()
MODELS = sorted(admin.site._registry, key=lambda model: model._meta.label)
ROUTES = [route for route in admin_routes() if not route.template.endswith("{object_id}/")]  # those only redirect
MARKUP = "\"'><xss>"


@pytest.fixture
def world(db):
    world = World(Agent.with_everything(name=f"{MARK}-token"))
    world.owner.tool("search_resources", keyword=MARK)
    Receiver.objects.create(name=f"{MARK}-receiver", url="json://127.0.0.1:9")
    Group.objects.create(name=f"{MARK}-group")
    AccessAttempt.objects.create(ip_address="192.0.2.1", username=MARK, failures_since_start=1)
    ssh_key.public_key()
    return world


def urls_of(model):
    row = model._default_manager.order_by("pk").last()
    ids, routes = {model: [row.pk] if row else []}, [route for route in ROUTES if route.model is model]
    return [path for route in routes for path in paths_of(route, ids, dict.fromkeys(route.parameters, 1))]


def open_all(client, model):
    """The pages that open. A button takes no GET, and a page may need more than we know here."""
    pages = {}
    for url in urls_of(model):
        reply = client.get(url, follow=True)
        if reply.status_code == 200:
            assert not (reply.context and reply.context.get("perms_lacking")), url  # a child blocks no deletion
            pages[url] = reply.getvalue().decode(errors="replace") if "html" in reply["Content-Type"] else ""
        else:
            forbidden_to_all = reply.status_code == 403 and url.endswith(("/add/", "/delete/"))
            is_djangos = url.count("/") == 4 or url.endswith(("/add/", "/change/", "/delete/", "/history/"))
            assert forbidden_to_all or (not is_djangos and reply.status_code in (400, 404, 405)), url
    return pages


def put_markup_everywhere():
    """After the text of each free-text column of each table."""
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            is_text = isinstance(field, models.CharField | models.TextField) and not isinstance(
                field, EncryptedTextField
            )
            if is_text and not field.choices and model._meta.app_label not in ("contenttypes", "sessions"):
                named = model._base_manager.filter(**{f"{field.name}__contains": MARK})
                prose = field.blank and (field.max_length or 100) >= 100 and field.name != "password"
                try:
                    with transaction.atomic():
                        rows = model._base_manager.all() if prose else named
                        rows.update(**{field.name: Concat(field.name, models.Value(MARKUP), output_field=field)})
                except IntegrityError:
                    continue


def test_every_admin_stands_on_our_base():
    assert [model for model in MODELS if not isinstance(admin.site.get_model_admin(model), ui.ModelAdmin)] == []


@pytest.mark.slow
def test_every_page_opens_in_an_empty_database(admin_client):
    assert all(open_all(admin_client, model) for model in MODELS)
    assert admin_client.get("/admin/").status_code == 200


@pytest.mark.slow
def test_every_page_opens_full_and_markup_stays_text(admin_client, world):
    put_markup_everywhere()

    pages = {url: text for model in MODELS for url, text in open_all(admin_client, model).items()}
    pages["/admin/"] = admin_client.get("/admin/").text

    assert [url for url, text in pages.items() if "<xss>" in text] == []
    assert sum("&lt;xss&gt;" in text for text in pages.values()) > len(MODELS)
    loaded = {
        source for text in pages.values() for source in re.findall(r'<(?:script|link|img)[^>]* (?:src|href)="(.)', text)
    }
    assert loaded == {"/"}


@pytest.mark.slow
def test_every_url_refuses_a_user_without_permission_and_sends_a_stranger_to_the_login(staff, client, world):
    nobody = staff()

    for url in (url for model in MODELS for url in urls_of(model)):
        for reply in nobody.get(url), nobody.post(url):
            no_such_row = url.endswith("/history/") and reply.get("Location") == "/admin/"  # Django looks it up first
            assert reply.status_code == 403 or no_such_row, url
        assert client.post(url)["Location"].startswith(reverse("admin:login")), url
    assert MARK not in nobody.get("/admin/").text


@pytest.mark.slow
def test_a_user_who_may_only_view_changes_nothing_and_gets_no_button_that_refuses(staff, world):
    viewer = staff(*Permission.objects.filter(codename__startswith="view_").values_list("codename", flat=True))
    before = Snapshot()

    for model in MODELS:
        urls = urls_of(model)
        pages = [Page(url, viewer.get(url).text) for url in urls if re.search(r"/\d+/change/$", url)]
        offered = {form.url for page in pages for form in page.forms if form.has_button}
        offered |= {link for page in pages for link in page.links if link != page.url}
        for url in urls:
            refused = viewer.post(url, {"post": "yes"}).status_code == 403
            assert not (refused and url in offered), url

    assert {model._meta.app_label for model, _ in before.changes()} <= {"audit"}


@pytest.mark.slow
def test_no_query_string_crashes_a_list(admin_client, world):
    huge = "9" * 30
    for model in MODELS:
        url = admin.site.get_model_admin(model).url("changelist")
        for query in ("q=%00", f"q={huge}", f"id={huge}&p={huge}&o={huge}", "q=%ED%A0%80%22&x=y"):
            assert admin_client.get(f"{url}?{query}").status_code in (200, 302, 400), (url, query)


def test_the_sidebar_has_every_admin_that_the_user_may_see(admin_client, staff):
    def sidebar(client):
        return {
            item["link"] for group in client.get("/admin/").context["sidebar_navigation"] for item in group["items"]
        }

    admins = map(admin.site.get_model_admin, MODELS)
    assert sidebar(admin_client) >= {each.url("changelist") for each in admins if getattr(each, "in_sidebar", True)}
    assert sidebar(staff("view_entry")) == {"/admin/", "/admin/audit/entry/"}
