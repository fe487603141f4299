"""The fleet page. However many nodes there are, it draws one page of cards, the most urgent first."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import render

from stardust_mcp.admin_ui import ui
from stardust_mcp.core.queries import containing
from stardust_mcp.fleet import overview
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.fleet.resource_types import NODE_SEARCH_FIELDS
from stardust_mcp.fleet.status import NodeStatus, failures_first

CARDS_ON_A_PAGE = 48

_TONES = {NodeStatus.OFFLINE: "danger", NodeStatus.DEGRADED: "warning", NodeStatus.ONLINE: "success"}


class FleetPage(ui.ModelAdmin):
    @ui.page()
    def fleet(self, request: HttpRequest) -> HttpResponseBase:
        if "X-Fleet-Refresh" in request.headers:
            return render(request, "fleet/cards.html", _cards(request))
        projects = (
            Project.objects.filter(pk__in=self.get_queryset(request).values("project"))
            .order_by("name")
            .values_list("name", flat=True)
        )
        return self.render(request, "fleet/fleet.html", "Fleet", projects=projects, **_cards(request))


def _cards(request: HttpRequest) -> dict[str, Any]:
    query = request.GET
    nodes = ui.visible_rows(request, Node).filter(containing(query.get("q", "").strip()[:200], *NODE_SEARCH_FIELDS))
    if project := query.get("project"):
        nodes = nodes.filter(project__name=project)
    totals = overview.totals(nodes)
    shown: Any = failures_first(nodes)
    chosen = next((each for each in NodeStatus if each.label == query.get("status")), None)
    if chosen:
        shown = shown.filter(status=chosen)
    # Only ids are sorted, so that the figures of the nodes on other pages are never read.
    page = Paginator(shown.values_list("pk", flat=True), CARDS_ON_A_PAGE).get_page(query.get("page"))
    listed = failures_first(Node.objects.filter(pk__in=list(page))).select_related("health")
    return {
        "totals": totals,
        "tiles": [(each, count, _TONES.get(each, "plain")) for each, count in totals.by_status.items()],
        "chosen": chosen,
        "cards": [overview.Card(node) for node in listed],
        "page": page,
    }
