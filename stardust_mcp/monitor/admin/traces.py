from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.db.models import F, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode

from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.monitor.models import Figure, Fragment, Sample
from stardust_mcp.monitor.models.traces import MAX_CLIENT, MAX_NAME
from stardust_mcp.monitor.traces import tree
from stardust_mcp.protocol.failures import Failed


def milliseconds(cost: float) -> str:
    return f"{cost:,.0f} ms" if cost >= 100 else f"{cost:.3g} ms"


def traces_link(**filters: object) -> str:
    url = f"{reverse('admin:monitor_sample_changelist')}?{urlencode(filters)}"  # type: ignore[arg-type]
    return format_html('<a class="sd-link" href="{}">Traces</a>', url)


class PeriodFilter(admin.SimpleListFilter):
    """Without an "all": every span is in a day, an hour and a minute."""

    title, parameter_name = "period", "period"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Figure.Kind.choices

    def value(self) -> str:
        chosen = super().value()
        return chosen if chosen in Figure.SECONDS else Figure.Kind.HOUR.value

    def choices(self, changelist: Any) -> Iterator[Any]:
        return iter(list(super().choices(changelist))[1:])

    def queryset(self, request: HttpRequest, queryset: QuerySet[Figure]) -> QuerySet[Figure]:
        return queryset.filter(kind=self.value())


@admin.register(Figure)
class FigureAdmin(ui.ReadOnlyAdmin):
    icon, position = "monitoring", 20
    member_levels = ui.READ_BY_MEMBERS
    list_display = ("start_time", "of_app", "operation", "of_client", "total", "failed", "average", "slowest", "traces")
    list_display_links = None
    list_filter = (PeriodFilter, "app")
    search_fields = ("name", "client")
    show_full_result_count = False
    fields = ("kind", *list_display)

    def get_queryset(self, request: HttpRequest) -> Any:
        figures = super().get_queryset(request).exclude(name=Figure.CALLS).select_related("app")
        return figures.alias(mean=F("total_cost") / F("total")).order_by("-start_time", "-mean")

    @admin.display(description="app", ordering="app__name")
    def of_app(self, figure: Figure) -> str:
        return ui.link(figure.app)

    @admin.display(ordering="name")
    def operation(self, figure: Figure) -> str:
        return ui.code(figure.name, MAX_NAME)

    @admin.display(description="client", ordering="client")
    def of_client(self, figure: Figure) -> str:
        return ui.code(figure.client, MAX_CLIENT)

    @admin.display(description="errors", ordering="errors")
    def failed(self, figure: Figure) -> str:
        return ui.badge(f"{figure.errors} ({figure.error_rate:.3g}%)", "danger") if figure.errors else "0"

    @admin.display(ordering="mean")
    def average(self, figure: Figure) -> str:
        return milliseconds(figure.avg_cost)

    @admin.display(ordering="max_cost")
    def slowest(self, figure: Figure) -> str:
        return milliseconds(figure.max_cost)

    def traces(self, figure: Figure) -> str:
        period = {"minute__gte": figure.start_time.isoformat(), "minute__lt": figure.end_time.isoformat()}
        return traces_link(app__id__exact=figure.app_id, name=figure.name, client=figure.client, **period)


@admin.register(Sample)
class SampleAdmin(ui.ReadOnlyAdmin):
    icon, position = "account_tree", 30
    member_levels = ui.READ_BY_MEMBERS
    list_display = ("trace", "of_app", "operation", "of_client", "outcome", "took", "minute")
    list_display_links = None
    list_filter = ("error", "app")
    list_select_related = ("app",)
    search_fields = ("name", "client", "^trace_id")
    ordering = ("-minute", "-cost")
    fields = list_display

    def trace(self, sample: Sample) -> str:
        url = self.url("waterfall", sample.trace_id)
        return format_html('<a class="sd-link sd-code" href="{}">{}</a>', url, sample.trace_id[:16])

    @admin.display(description="app", ordering="app__name")
    def of_app(self, sample: Sample) -> str:
        return ui.link(sample.app)

    @admin.display(ordering="name")
    def operation(self, sample: Sample) -> str:
        return ui.code(sample.name, MAX_NAME)

    @admin.display(description="client", ordering="client")
    def of_client(self, sample: Sample) -> str:
        return ui.code(sample.client, MAX_CLIENT)

    @admin.display(ordering="error")
    def outcome(self, sample: Sample) -> str:
        return ui.badge("error" if sample.error else "ok")

    @admin.display(ordering="cost")
    def took(self, sample: Sample) -> str:
        return milliseconds(sample.cost)

    @ui.page(route="trace/<slug:trace_id>")
    def waterfall(self, request: HttpRequest, trace_id: str) -> Outcome:
        scope = ui.principal_of(request).scope
        fragments = Fragment.objects.all() if self.holds(request, "view") else Fragment.restrict(scope)
        trace = tree.assemble(fragments.filter(trace_id=trace_id.lower()))
        if trace is None:
            raise Failed("This trace is not kept, or no longer.")
        bars = [_bar(branch, trace.cost or 1) for branch in trace.branches]
        context = {"trace": trace, "trace_id": trace_id, "bars": bars, "took": milliseconds(trace.cost)}
        return self.render(request, "monitor/waterfall.html", trace.branches[0].name, **context)


def _bar(branch: tree.Branch, whole: float) -> dict[str, Any]:
    return {
        "span": branch,
        "indent": min(branch.depth, 16),
        "left": f"{100 * branch.offset / whole:.2f}",
        "width": f"{100 * branch.cost / whole:.2f}",
        "took": milliseconds(branch.cost),
        "attributes": list(branch.attributes.items()),  # a template would take a key named "items" for the method
        "events": [
            (event, "\n".join(f"{key}: {value}" for key, value in event.attributes.items())) for event in branch.events
        ],
    }
