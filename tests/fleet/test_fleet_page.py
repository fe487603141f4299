import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django.utils import timezone
from playwright.sync_api import expect

from stardust_mcp.fleet import probes
from stardust_mcp.fleet.admin.fleet_page import CARDS_ON_A_PAGE
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.overview import Card
from tests.fleet.crowd import crowd, set_health

FLEET = reverse("admin:fleet_node_fleet")


def cards(client, **query):
    return re.findall(r'data-status="(\w+)".*?<h3><a [^>]*>([^<]*)', client.get(FLEET, query).text, re.DOTALL)


def test_a_card_shows_what_the_probe_found_and_nothing_loads_from_elsewhere(page, server, node, engine):
    probes.probe_node(node)
    requested, errors = [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(FLEET)
    card = page.locator(".fleet-card")
    for text in ("web-1", "1 of 2 containers up", re.compile(r"probed \d+ s ago"), re.compile(r"\d+ ms"), "% CPU"):
        expect(card).to_contain_text(text)
    for label in ("CPU", "Memory"):
        expect(card.get_by_role("progressbar", name=label)).to_be_visible()
    expect(card.locator("path.fleet-memory")).to_have_attribute("d", re.compile(r"M100\.0 \d+"))
    assert ([url for url in requested if not url.startswith(server.url)], errors) == ([], [])


def test_the_page_refreshes_itself_and_says_when_it_cannot(page):
    last = crowd(3)[-1]
    page.clock.install()
    page.goto(FLEET)
    set_health(last, status="offline", error="<b>No route</b>")
    page.clock.run_for(10_000)
    expect(page.locator(".fleet-card").first).to_contain_text("<b>No route</b>")

    page.context.clear_cookies()
    page.clock.run_for(10_000)
    expect(page.locator("#fleet-stale")).to_contain_text("Not updated since")
    expect(page.locator(".fleet-card")).to_have_count(3)


def test_failures_come_first_and_an_old_probe_does_not_count_as_online(admin_client):
    _, disabled, stale, degraded, offline = crowd(5)
    Node.objects.filter(pk=disabled.pk).update(enable=False)
    set_health(stale, last_active=timezone.now() - timedelta(hours=1))
    set_health(degraded, trouble="/ is 97% full")
    set_health(offline, status="offline")
    assert cards(admin_client) == [
        ("offline", "node-0004"),
        ("degraded", "node-0003"),
        ("unknown", "node-0002"),
        ("online", "node-0000"),
        ("disabled", "node-0001"),
    ]
    totals = admin_client.get(FLEET).context["totals"]
    assert (list(totals.by_status.values()), totals.containers) == ([1] * 5, 4)
    assert cards(admin_client, status="degraded") == [("degraded", "node-0003")]
    assert cards(admin_client, q=" E-0000", project="shop") == [("online", "node-0000")]


def test_a_thousand_nodes_take_one_page_and_no_more_queries_than_one(admin_client):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            admin_client.get(FLEET)
        return len(captured)

    crowd(1, "first")
    few = queries()
    set_health(crowd(999)[-1], status="offline")
    shown = cards(admin_client)
    assert (queries(), len(shown), shown[0]) == (few, CARDS_ON_A_PAGE, ("offline", "node-0998"))
    assert len(cards(admin_client, page=21)) == 1000 % CARDS_ON_A_PAGE


@pytest.mark.parametrize("query", [{"page": "9" * 30}, {"page": "x"}, {"status": "x"}, {"q": ""}])
def test_an_odd_address_still_shows_the_fleet(admin_client, query):
    crowd(1)
    assert cards(admin_client, **query) == [("online", "node-0000")]


def test_a_missed_probe_leaves_a_gap_in_the_sparkline(db):
    set_health(crowd(1)[0], history=[[1, 10, 50], [2, 20, 50], [3, None, None], [4, 100, 50]])
    sparkline = Card(Node.objects.get()).sparkline
    assert (sparkline["cpu"], sparkline["missed"]) == ("M94.9 90 96.6 80h0M100.0 0h0", "M98.3 0V100")
