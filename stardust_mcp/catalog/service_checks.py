"""Warnings about services that an edit has cut off. An app adds its own as `CHECKS` in a module of this name.

They refuse nothing: an app, its service and its cluster move to another project one at a time. They give counts and
no names, since the rows may be another team's.
"""

from collections.abc import Iterator

from django.db.models import Count, F, QuerySet

from stardust_mcp.catalog.models import Service, ServiceProvider
from stardust_mcp.core.discovery import declared_in_apps


def warnings_about(services: QuerySet[Service]) -> list[str]:
    return [warning for check in declared_in_apps("service_checks", "CHECKS") for warning in check(services)]


def _providers_in_other_projects(services: QuerySet[Service]) -> Iterator[str]:
    apart = ServiceProvider.objects.filter(service__in=services).exclude(app__project=F("service__project"))
    for name, count in apart.values_list("service__name").annotate(Count("pk")).order_by("service__name"):
        yield f"The service {name} sends no traffic to {count} of its providers, whose app is in another project."


CHECKS = [_providers_in_other_projects]
