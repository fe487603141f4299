"""Who may provide a service, and who does."""

import re
from collections import Counter
from collections.abc import Iterable

from django.conf import settings
from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Value, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact
from packaging.version import InvalidVersion, Version

from stardust_mcp.catalog.models import App, Service, ServiceProvider
from stardust_mcp.catalog.models.services import validate_service_name
from stardust_mcp.fleet.models import Project
from stardust_mcp.protocol.arguments import suggest
from stardust_mcp.protocol.failures import Failed, Forbidden, InvalidParams

HEALTHY = "healthy"

_NUMBERS = re.compile(r"[vV]?([0-9]+(?:\.[0-9]+)*)(-?)")


def claim(project: Project, name: str) -> Service:
    """The project's service of that name. The first project to use a name owns it."""
    validate_service_name(name)
    service, created = Service.objects.filter(Service.called(name)).get_or_create(
        defaults={"name": name, "project": project}
    )
    if service.project_id != project.pk:
        raise Forbidden(f"The service name {name!r} belongs to another project.")
    limit = settings.STARDUST_MAX_INSTANCES
    if created and project.services.count() > limit:
        service.delete()
        raise Failed(f"The project has {limit} services already (STARDUST_MAX_INSTANCES).")
    return service


def named(name: str) -> Q:
    """The providers of the service with this name."""
    return Q(service__in=Service.objects.filter(Service.called(name)))


def visible_to(app: App) -> QuerySet[ServiceProvider]:
    return ServiceProvider.objects.filter(Q(service__private=False) | Q(service__project_id=app.project_id))


def with_state(providers: QuerySet[ServiceProvider]) -> QuerySet[ServiceProvider]:
    return providers.annotate(current_state=_state())


def healthy_providers() -> QuerySet[ServiceProvider]:
    """All that may be sent traffic. Narrow it by service."""
    return ServiceProvider.objects.filter(Exact(_state(), HEALTHY))


def _state() -> Case:
    """HEALTHY, or the first reason for which a provider gets no traffic."""
    # An app may come back under another client name, such as one that holds its process id.
    drained_before = ServiceProvider.objects.filter(
        Q(enable=False) | Q(weight_override=0),
        service=OuterRef("service"),
        address=OuterRef("address"),
        update_time__lte=OuterRef("create_time"),
    ).exclude(address="")
    reasons = {
        "disabled": Q(enable=False),
        "drained": Q(weight_override=0),
        "address_drained": Q(Exists(drained_before)),
        "service_disabled": Q(service__enable=False),
        "other_project": ~Q(app__project=F("service__project")),  # either may have been moved since it registered
        "expired": ~ServiceProvider.unexpired(),
        "unhealthy": Q(healthy=False),
        "no_address": Q(address=""),
        "zero_weight": Q(weight=0, weight_override=None),
    }
    return Case(*(When(holds, then=Value(reason)) for reason, holds in reasons.items()), default=Value(HEALTHY))


def resolve(
    name: str, visible: QuerySet[ServiceProvider], *, min_version: str = "", tag: str = "", scope: str = ""
) -> list[ServiceProvider]:
    """A service that is unknown and one that is not `visible` both resolve to nothing."""
    providers = (healthy_providers() & visible).filter(named(name)).select_related("service")
    providers = providers.order_by(Coalesce("weight_override", "weight").desc(), "pk")
    if scope.strip():
        providers = providers.filter(scope__iexact=scope.strip())
    wanted = _folded(split_tags(tag))
    found = [provider for provider in providers if wanted <= _folded(provider.tags)]
    if not min_version.strip():
        return found
    if (lowest := _version(min_version)) is None:
        raise InvalidParams(f"min_version must be a version such as 1.10, not {min_version!r}.", field="min_version")
    return [provider for provider in found if (version := _version(provider.version)) and version >= lowest]


def why_unresolved(name: str, visible: QuerySet[ServiceProvider]) -> str:
    states = Counter(visible.filter(named(name)).values_list(_state(), flat=True))
    if not states:
        hint = suggest(name, visible.values_list("service__name", flat=True).distinct())
        return f"No service of this name that you may see has a provider.{hint}"
    if healthy := states[HEALTHY]:
        return f"Nothing matches min_version, tag and scope. Without them, the total is {healthy}."
    counts = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
    return f"None of its providers gets traffic: {counts}. app_search_service shows them."


def split_tags(text: str) -> list[str]:
    return list(dict.fromkeys(tag for part in text.split(",") if (tag := part.strip())))


def _folded(tags: Iterable[str]) -> set[str]:
    return {tag.casefold() for tag in tags}


def _version(text: str) -> Version | None:
    """With a suffix that packaging does not know, the numbers count: 2.0-SNAPSHOT comes just before 2.0."""
    try:
        return Version(text)
    except InvalidVersion:
        numbers = _NUMBERS.match(text.strip())
        return Version(numbers[1] + (".dev0" if numbers[2] else "")) if numbers else None
