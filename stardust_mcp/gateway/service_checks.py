from collections import Counter
from collections.abc import Iterator

from django.db.models import QuerySet

from stardust_mcp.catalog.models import Service
from stardust_mcp.gateway.models import Cluster


def _clusters_shut_out(services: QuerySet[Service]) -> Iterator[str]:
    clusters = Cluster.objects.filter(service__in=services, enable=True).select_related("service")
    shut_out = Counter(each.service for each in clusters if each.service and not each.may_follow(each.service))
    for service, count in shut_out.items():
        yield f"The service {service} is private: {count} of its clusters are outside its project, and answer 503."


CHECKS = [_clusters_shut_out]
