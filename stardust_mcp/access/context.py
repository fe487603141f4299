"""The actor, action and level of a call, which queued work stores, and the resources that the call affects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Level
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.id_sets import PLATFORM


@dataclass(frozen=True, slots=True)
class AuthContext:
    actor: Actor
    action: str
    module: str
    level: Level
    approval_id: int | None = None
    manages: bool = False  # the caller may edit what the call names, and so the limits set on it. Not stored
    reason: str = ""  # in the caller's words. Stored with the record of a change
    plan_step_id: int | None = None  # the step of a plan that makes this call. Stored with its job and its change


@dataclass(frozen=True, slots=True)
class AffectedResources:
    """What a call or a step acts on. Gates and approval apply to all of it."""

    granted: Sequence[Resource] = ()  # the caller needs a grant on each
    touched: Sequence[Resource] = ()  # reached through a granted parent, such as the nodes of an app
    resolved: Mapping[str, Any] = field(default_factory=dict)  # what an approval is also bound to, such as a version

    @property
    def resources(self) -> list[Resource]:
        return list(dict.fromkeys([*self.granted, *self.touched]))

    @property
    def project_ids(self) -> set[int]:
        return {pk for resource in self.resources for pk in resource.project_ids} or {PLATFORM}
