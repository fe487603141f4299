"""The one place that decides whether a principal may do something."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from django.db.models import Q, QuerySet

from stardust_mcp.access import action_set, approvals, principal
from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.models import Requested
from stardust_mcp.access.principal import Principal
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Level, Scope
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.id_sets import PLATFORM
from stardust_mcp.core.models import Named
from stardust_mcp.core.prepared import prepared
from stardust_mcp.protocol.failures import Forbidden, NotFound

R = TypeVar("R", bound=Resource)
Reference = int | str  # an id, or a name that stands for one
Joins = Callable[[QuerySet[Any], Scope], QuerySet[Any]]


def authorize(
    caller: Principal, auth: AuthContext, affected: AffectedResources, *, grants_checked: bool = False
) -> bool:
    """Raises a Failure unless the principal may do this. Returns whether it also needs a person's approval.

    `grants_checked` saves the queries for rows that were just loaded through `restrict` at this level.
    """
    scope, level = caller.for_action(auth.action).scope, auth.level
    require_action(caller, auth.action, auth.module)
    require_grants(scope, level, () if grants_checked else affected.granted)
    require_level(scope, level)
    for resource in affected.resources:
        resource.check_gate(level)
    if any(resource.always_needs_approval for resource in affected.resources):
        return True
    thresholds = [caller.approval, *(resource.approval_level for resource in affected.resources)]
    return any(threshold and level >= threshold for threshold in thresholds)


def recheck(auth: AuthContext, affected: AffectedResources) -> None:
    """Raises a Failure unless work that was accepted earlier may take its next step. Pass freshly loaded rows."""
    caller = principal.load(auth.actor)
    if authorize(caller, auth, affected) and not approvals.still_holds(caller, auth, affected):
        raise Forbidden("This now needs a person's approval, which it did not have when it was accepted.")


def are_own_requests(actor: Actor, rows: Sequence[Resource]) -> bool:
    return all(isinstance(row, Requested) and (row.actor_kind, row.actor_id) == (actor.kind, actor.id) for row in rows)


def may_call(caller: Principal, action: str, module: str) -> bool:
    return all(action_set.includes(each, action, module) for each in (caller.server_actions, caller.actions))


def require_action(caller: Principal, action: str, module: str) -> None:
    if not action_set.includes(caller.server_actions, action, module):
        raise NotFound(f"The action {action} is disabled on this server (McpActionSet).")
    if not action_set.includes(caller.actions, action, module):
        raise Forbidden(f"This {caller.actor.kind} is limited to {caller.actions}, which leaves out {action}.")


def matching(model: type[Resource], reference: Reference) -> Q:
    if isinstance(reference, int):
        return Q(pk=reference)
    return Named.called(reference) if issubclass(model, Named) else Q(pk__in=[])


def find(scope: Scope, model: type[R], reference: Reference, level: Level) -> R:
    """The row, if the scope holds `level` on it."""
    return look_up(scope, model, reference, level) or refuse(scope, model, reference, level)


def look_up(scope: Scope, model: type[R], reference: Reference, level: int, joins: Joins | None = None) -> R | None:
    found = []
    if isinstance(reference, int):
        found = _by_id(scope, model, level, joins, pk=reference) if 0 < reference < 2**63 else []
    elif issubclass(model, Named):
        found = _by_name(scope, model, level, joins, name=Named.as_stored(reference))
    return next(iter(found), None)


def covers(scope: Scope, row: Resource, level: int) -> bool:
    return bool(_id_if_covered(scope, type(row), level, pk=row.pk))


@prepared
def _by_id(scope: Scope, model: Any, level: int, joins: Joins | None, *, pk: int) -> QuerySet[Any]:
    rows: QuerySet[Any] = model.restrict(scope, level).filter(pk=pk)
    return joins(rows, scope) if joins else rows


@prepared
def _by_name(scope: Scope, model: Any, level: int, joins: Joins | None, *, name: str) -> QuerySet[Any]:
    rows: QuerySet[Any] = model.restrict(scope, level).filter(Named.called_as_stored(name))
    return joins(rows, scope) if joins else rows


@prepared
def _id_if_covered(scope: Scope, model: type[Resource], level: int, *, pk: int) -> QuerySet[Resource, int]:
    return model.restrict(scope, level).filter(pk=pk).values_list("pk", flat=True)


def covered_among(scope: Scope, model: type[R], references: Sequence[Reference], level: Level) -> dict[Reference, R]:
    """The rows that a list names and the scope covers, by id and by name, in one query. `find` settles the rest."""
    wanted = Q(pk__in=[each for each in references if isinstance(each, int)])
    if issubclass(model, Named):
        wanted |= Q(name__in=[each for each in references if isinstance(each, str)])
    rows = model.restrict(scope, level).filter(wanted)
    return {key: row for row in rows for key in (row.pk, getattr(row, "name", row.pk))}


def find_within(parent_rows: QuerySet[R], reference: Reference) -> R:
    """An id that only narrows an authorized parent needs no grant, but must be one of the parent's own."""
    model = parent_rows.model
    for row in parent_rows.filter(matching(model, reference))[:1]:
        return row
    raise Forbidden(f"The {model.resource_type} {reference!r} does not belong to what this call names.")


def refuse(scope: Scope, model: type[Resource], reference: Reference, level: Level) -> NoReturn:
    """A row outside the scope and a row that does not exist answer alike, unless the caller may see them all."""
    kind, wanted = model.resource_type, matching(model, reference)
    if scope.covers_all(model.grant_paths) and not model._default_manager.filter(wanted).exists():
        raise NotFound(f"There is no {kind} {reference!r}.")
    if not model.grant_paths:
        raise Forbidden(f"The {kind} {reference!r} is not one of this {scope.actor.kind}'s own.")
    lower = [each for each in reversed(Level) if each < level]
    held = next((each for each in lower if model.restrict(scope, each).filter(wanted).exists()), None)
    within_limit = ", within its owner's roles" if scope.limit else ""
    holders = " or ".join(f"that {each}" if each == kind else f"its {each}" for each in model.grant_paths)
    raise Forbidden(
        f"This needs level {level.label} on {kind} {reference!r}, through a grant on {holders}. "
        + f"This {scope.actor.kind} has {held.label if held else 'none that covers it'}{within_limit}.",
        required_level=level.label,
    )


def note_refusal(recorder: AuditRecorder, scope: Scope, model: type[Resource], reference: Reference) -> None:
    """What a refused call was after. A team's audit does not show it if the caller is a stranger to that team."""
    wanted = matching(model, reference)
    if readable := list(model.restrict(scope).filter(wanted)):
        recorder.note_rows(readable)
    else:
        recorder.note_labels((row.label for row in model._default_manager.filter(wanted)), [PLATFORM])


def require_grants(scope: Scope, level: Level, resources: Sequence[Resource]) -> None:
    by_model: dict[type[Resource], list[int]] = defaultdict(list)
    for resource in resources:
        by_model[type(resource)].append(resource.pk)
    for model, ids in by_model.items():
        if len(ids) == 1:
            covered = set(_id_if_covered(scope, model, level, pk=ids[0]))
        else:
            covered = set(model.restrict(scope, level).filter(pk__in=ids).values_list("pk", flat=True))
        for pk in ids:
            if pk not in covered:
                refuse(scope, model, pk, level)


def require_level(scope: Scope, level: Level) -> None:
    """Holds even for an action that names no resource."""
    if level > Level.READ and scope.highest < level:
        message = f"This needs a grant of level {level.label}; this {scope.actor.kind} has none."
        raise Forbidden(message, required_level=level.label)
