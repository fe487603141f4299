from typing import Any

from django.db.models import Count, OuterRef, QuerySet, Subquery

from stardust_mcp.access.resource_types import ResourceType
from stardust_mcp.access.scope import Scope
from stardust_mcp.core.times import iso
from stardust_mcp.fleet.models import Node, Project

NODE_SEARCH_FIELDS = ("name", "code", "host", "health__ip", "health__machine_name", "tags")


def _count_of(relation: str) -> Subquery:
    own = Project.objects.filter(pk=OuterRef("pk")).annotate(total=Count(relation))
    return Subquery(own.values("total"))


def with_counts(projects: QuerySet[Project], _scope: Scope | None = None) -> QuerySet[Project]:
    # A grant on a project covers all that is in it, so these counts need no narrowing.
    return projects.annotate(node_count=_count_of("nodes"), app_count=_count_of("apps"))


def _describe_project(project: Project) -> dict[str, Any]:
    return {
        "id": project.pk,
        "name": project.name,
        "enable": project.enable,
        "nodes": vars(project)["node_count"],
        "apps": vars(project)["app_count"],
        "remark": project.remark,
        "create_time": iso(project.create_time),
    }


def with_health(nodes: QuerySet[Node], _scope: Scope | None = None) -> QuerySet[Node]:
    return nodes.select_related("health").defer("health__metrics", "health__history")


def describe_node(node: Node) -> dict[str, Any]:
    health = node.health
    return {
        "id": node.pk,
        "project_id": node.project_id,
        "name": node.name,
        "code": node.code,
        "enable": node.enable,
        "category": node.category,
        "tags": node.tags,
        "status": health.state,
        "error": health.error,
        "os": health.facts.get("os"),
        "architecture": health.facts.get("arch"),
        "machine_name": health.machine_name,
        "ip": node.ip,
        "cpu": health.facts.get("cpuCount"),
        "memory": health.memory_mb,
        "last_active": iso(health.last_active),
        "readable_paths": node.readable_paths,
        "writable_paths": [rule.path for rule in node.writable_rules],
        "checkable_hosts": node.checkable_hosts,
        "upgrade_channels": list(node.upgrade_channels),
        "allow_mutations": node.allow_mutations,
        "remark": node.remark,
        "create_time": iso(node.create_time),
    }


RESOURCE_TYPES = [
    ResourceType(Project, ("name", "remark"), _describe_project, with_counts),
    ResourceType(Node, NODE_SEARCH_FIELDS, describe_node, with_health),
]
