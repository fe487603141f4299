import html
import re
import time

from stardust_mcp.audit.models import Entry
from stardust_mcp.monitor.models import Alarm, Thresholds
from tests.monitor.spans import span


def test_thresholds_are_one_form_with_the_defaults_filled_in(admin_client):
    form = admin_client.get("/admin/monitor/thresholds/", follow=True)
    values = {**form.context["adminform"].form.initial, "disk_percent": "", "error_percent": 101}
    assert "less than or equal to 100" in admin_client.post(form.request["PATH_INFO"], values).text

    admin_client.post(form.request["PATH_INFO"], values | {"error_percent": 25})

    saved = Thresholds.load()
    assert (saved.disk_percent, saved.error_percent, saved.node_failures) == (None, 25, 2)
    assert Entry.objects.get().action == "thresholds_change"


def test_closing_an_alarm_is_audited(admin_client, app):
    alarm = Alarm.objects.create(category="alertmanager", key="1", name="Backlog", app=app)

    admin_client.post(f"/admin/monitor/alarm/{alarm.pk}/close/")

    assert not Alarm.open().exists()
    assert Entry.objects.values_list("action", "actor_name").get() == ("alarm_close", "admin")


def test_an_app_without_traces_shows_how_to_send_them(admin_client, app):
    assert "/v1/traces" in admin_client.get(f"/admin/catalog/app/{app.pk}/change/").text


def test_a_trace_that_is_gone_says_so(admin_client):
    assert "not kept" in admin_client.get(f"/admin/monitor/sample/trace/{'f' * 32}/", follow=True).text


def test_long_names_are_shown_whole_and_an_operations_link_keeps_its_client(admin_client, sender):
    name, clients = "SELECT " + "column, " * 20 + "last", ["checkout-7d9f8b6c5d-" + end for end in ("aaaaa", "bbbbb")]
    for client in (*clients, ""):
        sender.send(span(name), client=client)

    figures = admin_client.get("/admin/monitor/figure/").text

    assert all(f">{text}<" in figures for text in (name, *clients))
    pages = [admin_client.get(html.unescape(url)) for url in re.findall(r'href="([^"]+)">Traces<', figures)]
    assert sorted([each.client for each in page.context["cl"].result_list] for page in pages) == [
        [""],
        clients[:1],
        clients[1:],
    ]
    assert f">{name}<" in pages[0].text


def test_the_short_trace_id_can_be_searched_for(admin_client, sender):
    sender.send(span("wanted", trace_id=bytes.fromhex("ab" * 16)), span("other"))

    found = admin_client.get("/admin/monitor/sample/", {"q": "ab" * 8}).context["cl"].result_list

    assert [each.name for each in found] == ["wanted"]


def test_a_long_name_is_not_cut_in_the_waterfall(page, sender):
    sender.send(root := span("x" * 200))

    page.goto(f"/admin/monitor/sample/trace/{root.trace_id.hex()}/")

    assert page.locator(".sd-span-name").evaluate("(name) => name.scrollWidth <= name.clientWidth")


def test_from_the_apps_chart_to_a_waterfall(page, sender):
    markup, began = "<img src=x onerror=alert(1)>", time.time() - 5
    root = span("POST /pay", 200, at=began)
    query = span(markup, 50, parent=root, at=began + 0.1, error=True, attributes={"items": markup, "token": "hunter2x"})
    sender.send(root, query, span("POST /pay", 100, at=began, error=True))
    Alarm.objects.create(category="alertmanager", key="1", name="Backlog", app=sender.app)

    page.goto(f"/admin/catalog/app/{sender.app.pk}/change/")
    charted = page.evaluate(
        """[...document.querySelectorAll("#traffic canvas")].flatMap((canvas) => Chart.getChart(canvas).data.datasets)
           .map(({label, data}) => [label, data.filter(Boolean)])"""
    )
    assert dict(charted) == {"Errors": [1], "Calls": [2], "Average": [150], "Slowest": [200]}
    assert page.get_by_role("link", name="Backlog").is_visible()

    page.locator("tr", has_text="POST /pay").get_by_role("link", name="Traces").click()
    page.get_by_role("link", name=root.trace_id.hex()[:16]).first.click()
    page.get_by_text(markup).first.click()

    whole, part = (bar.bounding_box() for bar in page.locator(".sd-span-track i").all())
    assert [round(pixels / whole["width"], 2) for pixels in (part["x"] - whole["x"], part["width"])] == [0.5, 0.25]
    assert page.locator(".sd-waterfall img").count() == 0
    assert page.locator("details[open] dd").all_inner_texts()[-2:] == [markup, "[MASKED]"]
