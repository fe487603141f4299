"""Who makes a call and in what setting, and the call once it is authorized."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from stardust_mcp.access.models import Approval
from stardust_mcp.access.principal import Principal
from stardust_mcp.access.scope import Level
from stardust_mcp.core.parking import Client
from stardust_mcp.dispatch.action import BaseAction
from stardust_mcp.dispatch.call import BaseCall, EarlierStep


@dataclass(frozen=True, slots=True)
class AuthorizedCall:
    action: BaseAction[Any]
    call: BaseCall
    principal: Principal
    needs_approval: bool
    window: Approval | None  # the access window that spares it one


@dataclass(frozen=True, slots=True)
class PlanStep:
    id: int
    approval_id: int | None  # the plan's, which holds for the step at `Caller.approved_level`
    begin: Callable[[AuthorizedCall], None]  # called last before the action runs. It may raise a Failure


@dataclass(frozen=True, slots=True)
class Caller:
    principal: Principal
    base_url: str = ""
    repeats_when_approved: bool = True  # False for a person, whose held call the worker repeats
    approved_level: Level | None = None  # set for that repeat and for a plan's step, which do only what was shown
    plan_step: PlanStep | None = None
    earlier_steps: Sequence[EarlierStep] | None = None  # set for a plan's step, also while it is only previewed
    cancelled: threading.Event | None = None  # ends the call early
    client: Client | None = None  # with it, the call may be parked
    authenticate_again: Callable[[], Principal] | None = None  # after a wait. It raises Forbidden
