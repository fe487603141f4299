"""What an action is handed. The SDK adds what runs scripts on nodes."""

import json
import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from django.conf import settings
from django.db.models import Model, QuerySet

from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Scope
from stardust_mcp.core.prepared import prepared
from stardust_mcp.core.times import parse_time
from stardust_mcp.core.waiting import wait_until
from stardust_mcp.dispatch.work import Work
from stardust_mcp.protocol.failures import InvalidParams

Params = dict[str, Any]
M = TypeVar("M", bound=Model)
R = TypeVar("R", bound=Resource)
# What a list shows. As a function of the scope and the parameters, its SQL is built once for each pair of them.
# It may depend on nothing else, except the times that `page_at_once` passes on.
Rows = QuerySet[Any] | Callable[..., QuerySet[Any]]


@dataclass(frozen=True)
class EarlierStep:
    """A step of the same plan, before the one that makes the call."""

    number: int
    action: str
    params: Params
    result: Mapping[str, Any] | None  # None while the plan is only previewed


@dataclass
class BaseCall:
    params: Params  # coerced and valid, with the defaults filled in
    auth: AuthContext  # who asks, for what, at which level: what an operation takes
    scope: Scope
    base_url: str
    found: dict[str, list[Resource]] = field(default_factory=dict)  # the authorized rows, by parameter
    affected: AffectedResources = field(default_factory=AffectedResources)  # as authorized; set before `run`
    audited: list[Resource] = field(default_factory=list)  # further rows for the audit to name
    accepted: list[Work] = field(default_factory=list)  # what the call has submitted, and which goes on without it
    cancelled: threading.Event = field(default_factory=threading.Event)  # set at the deadline, or by a person
    awaits_approval: bool = False  # so the caller must learn nothing from a preview that needs the call's level
    in_plan: bool = False
    earlier_steps: Sequence[EarlierStep] = ()  # of that plan
    has_waited: bool = False  # so the caller's rights are checked again before it gets the result

    @property
    def mandate(self) -> AuthContext:
        """The name of `auth` in 0.1."""
        return self.auth

    @property
    def reach(self) -> AffectedResources:
        """The name of `affected` in 0.1."""
        return self.affected

    def one(self, model: type[R], parameter: str | None = None) -> R:
        """The row that a required `Need` names."""
        return self.many(model, parameter)[0]

    def maybe(self, model: type[R], parameter: str | None = None) -> R | None:
        return next(iter(self.many(model, parameter)), None)

    def many(self, model: type[R], parameter: str | None = None) -> list[R]:
        groups = [self.found.get(parameter, [])] if parameter else self.found.values()
        return list(dict.fromkeys(row for rows in groups for row in rows if isinstance(row, model)))

    def visible(self, model: type[R]) -> QuerySet[R]:
        """The rows that the caller may read."""
        return model.restrict(self.scope)

    def page(
        self, rows: Rows, describe: Callable[[Any], dict[str, Any]], *, why_empty: Callable[[], str] | None = None
    ) -> dict[str, Any]:
        """The asked-for page. Rows without an order of their own come by id. With none, `why_empty()` says why."""
        return self.page_at_once(rows, lambda shown: map(describe, shown), why_empty=why_empty)

    def page_at_once(
        self,
        rows: Rows,
        describe_all: Callable[[list[Any]], Iterable[dict[str, Any]]],
        *,
        why_empty: Callable[[], str] | None = None,
        **times: datetime,
    ) -> dict[str, Any]:
        """As `page`, for records that need further queries: these are then made once, not for each row.

        If `rows` is a function, it also gets the `times`, as expressions to filter by.
        """
        page, size = self.params["page"], min(self.params["page_size"], settings.STARDUST_MAX_PAGE_SIZE)
        start = (page - 1) * size
        if callable(rows):
            shown = _prepared_slice(rows, self.scope, json.dumps(self.params, sort_keys=True), start, size, **times)
        else:
            shown = list(_slice(rows, start, size))
        records = list(describe_all(shown))
        is_last = len(records) < size and (records or page == 1)
        if is_last:
            total = start + len(records)
        else:
            total = (rows(self.scope, self.params, **times) if callable(rows) else rows).count()
        result = {"total": total, "page": page, "page_size": size, "records": records}
        if total and start >= total:
            return result | {"message": f"This page is past the end. The last is page {math.ceil(total / size)}."}
        return result | ({"message": why_empty()} if why_empty and not total else {})

    def time(self, parameter: str) -> datetime:
        """A parameter that holds an ISO 8601 time or a time ago."""
        try:
            return parse_time(self.params[parameter])
        except ValueError as error:
            raise InvalidParams(f"Parameter '{parameter}': {error}.", field=parameter) from None

    moment = time  # its name in 0.1

    def wait_until(self, done: Callable[[], object]) -> bool:
        """Waits in this thread, for up to the `timeout` parameter."""
        self.has_waited = True
        return wait_until(done, self.params["timeout"], self.cancelled)


def _slice(rows: QuerySet[M], start: int, size: int) -> QuerySet[M]:
    return (rows if rows.ordered else rows.order_by("pk"))[start : start + size]


@prepared
def _prepared_slice(
    rows: Callable[..., QuerySet[Any]], scope: Scope, params_json: str, start: int, size: int, **times: datetime
) -> QuerySet[Any]:
    return _slice(rows(scope, json.loads(params_json), **times), start, size)
