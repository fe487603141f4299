"""Listing, searching and showing resources of each type."""

from typing import Any

from django.db.models import QuerySet

from stardust_mcp.access import authorization
from stardust_mcp.access.resource_types import ResourceType
from stardust_mcp.access.scope import ALL, GrantType, Level, Scope
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.prepared import prepared
from stardust_mcp.core.queries import any_field, keyword_lookup
from stardust_mcp.dispatch import registry
from stardust_mcp.dispatch.dispatcher import Caller
from stardust_mcp.sdk import Node, Params

TYPES = ("project", "node", "app", "deploy", "pipeline", "service", "metric_source")
MAX_HITS = 50


def list_authorized(caller: Caller, _recorder: AuditRecorder, params: Params) -> dict[str, Any]:
    wanted = params.get("resource_type")
    return {
        f"{kind}s": _grants(caller.principal.scope, kind) if wanted in (None, kind) else [] for kind in GrantType.values
    }


def search(caller: Caller, _recorder: AuditRecorder, params: Params) -> dict[str, Any]:
    scope, keyword = caller.principal.scope, params["keyword"].strip()
    hits: dict[str, list[dict[str, Any]]] = {f"{kind}s": [] for kind in TYPES}
    (lookup, value), cut = keyword_lookup(keyword), {}
    for kind, resource_type in registry.resource_types.items():
        if params.get("resource_type") in (None, kind):
            found = _first_hits(resource_type, scope, lookup, value=value)
            hits[f"{kind}s"] = [resource_type.describe(row) for row in found[:MAX_HITS]]
            if len(found) > MAX_HITS:
                cut[f"{kind}s"] = _matching(resource_type, scope, lookup, value).count()
    result = {"keyword": keyword, **hits, "total": sum(cut.get(key, len(rows)) for key, rows in hits.items())}
    if cut:
        counts = ", ".join(f"{MAX_HITS} of {count} {key}" for key, count in cut.items())
        result["message"] = f"Only the first {counts} are shown. Use a longer keyword."
    elif not result["total"]:
        wider = 'The keyword "" lists all.' if keyword else "list_authorized_resources shows its grants."
        result["message"] = f"Nothing in this token's scope matches. {wider}"
    return result | {"truncated": bool(cut)}


def get(caller: Caller, recorder: AuditRecorder, params: Params) -> dict[str, Any]:
    scope, reference = caller.principal.scope, params["resource_id"]
    resource_type = registry.resource_types[params["resource_type"]]
    if row := authorization.look_up(scope, resource_type.model, reference, Level.READ, resource_type.prepare):
        recorder.note_rows([row])
        return resource_type.describe(row)
    authorization.note_refusal(recorder, scope, resource_type.model, reference)
    authorization.refuse(scope, resource_type.model, reference, Level.READ)


def _matching(resource_type: ResourceType[Any], scope: Scope, lookup: str, value: str) -> QuerySet[Any]:
    rows: QuerySet[Any] = resource_type.model.restrict(scope)
    return rows.filter(any_field(resource_type.search_fields, lookup, value))


@prepared
def _first_hits(resource_type: ResourceType[Any], scope: Scope, lookup: str, *, value: str) -> QuerySet[Any]:
    return resource_type.prepare(_matching(resource_type, scope, lookup, value), scope).order_by("pk")[: MAX_HITS + 1]


def _grants(scope: Scope, kind: str) -> list[dict[str, Any]]:
    # Sorted, so that the highest of two grants on one row wins.
    levels = {target: level for each, target, level in sorted(scope.grants) if each == kind}
    resource_type = registry.resource_types[kind]
    rows, on_all = resource_type.model.restrict(scope), levels.get(ALL, 0)
    entries: list[dict[str, Any]] = []
    if not (on_all and scope.limit):  # else the owner's roles decide, so each row is listed with its own level
        rows = rows.filter(pk__in=levels)
        if on_all:
            description = f"All {kind}s, future ones too"
            everything = {"id": ALL, "name": "*", "description": description, "level": Level(on_all).label}
            entries.append(everything | ({"ip": None} if kind == GrantType.NODE else {}))
    for row in resource_type.prepare(rows, scope).order_by("pk"):
        level = levels.get(row.pk, 0)
        if scope.limit:
            owners = max(each for each in Level if row.project_ids <= scope.limit.project_ids(each))
            level = min(max(level, on_all), owners)
        entry = {"id": row.pk, "name": row.name, "description": row.remark, "level": Level(level).label}
        entries.append(entry | ({"ip": row.ip} if isinstance(row, Node) else {}))
    return entries
