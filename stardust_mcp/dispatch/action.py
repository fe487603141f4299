"""What an action declares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

from django.db.models import QuerySet

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Level
from stardust_mcp.core.previews import Preview
from stardust_mcp.core.waiting import Condition
from stardust_mcp.dispatch.call import BaseCall, Params
from stardust_mcp.dispatch.replies import concealed
from stardust_mcp.dispatch.work import Work
from stardust_mcp.protocol.arguments import Parameters
from stardust_mcp.protocol.tools import DataResult, SummaryResult

Result = dict[str, Any] | DataResult | SummaryResult
C = TypeVar("C", bound=BaseCall)


@dataclass(frozen=True)
class Wait:
    """What `run` returns in order to wait, for up to the `timeout` parameter, without holding a thread."""

    condition: Condition
    then: Callable[[], Result]  # makes the result, whether or not the condition was met. It asks no node


@dataclass(frozen=True)
class Need:
    """A parameter that names a resource, or a list of them. Each is authorized at the call's level."""

    model: type[Resource]
    field: str
    _: KW_ONLY
    # For an id that only narrows an earlier need, and so needs no grant: the rows that it may be.
    within: Callable[[Any], QuerySet[Any]] | None = None
    # For a parameter that is not an id, such as a tag: the rows that it selects from `call.visible(model)`.
    select: Callable[[Any], Sequence[Resource]] | None = None


class Escalate(Exception):
    """Raised by `run`, before any effect, when the call turns out to need a higher level.

    The call is then authorized and approved at that level, and `run` is called again.
    """

    def __init__(self, level: Level, reason: str) -> None:
        super().__init__(reason)
        self.level = level


class BaseAction(ABC, Generic[C]):
    call_class: type[C]
    name: ClassVar[str]
    module: ClassVar[str]
    level: ClassVar[Level]  # with `level_for`, the lowest that it returns
    input_schema: ClassVar[Mapping[str, Any]]
    needs: ClassVar[Sequence[Need]] = ()
    secret_params: ClassVar[Sequence[str]] = ()  # the audit keeps no value of these, only a mapping's keys
    follows_up: ClassVar[bool] = False  # no list of actions keeps a caller from running it on their own request
    permissions: ClassVar[Sequence[str]] = ()  # Django permissions, any of which lets a person run it in every project
    cancellable: ClassVar[bool] = False  # its work ends with `call.cancelled`, so a person may set that
    exempt_from_approval: ClassVar[bool] = False  # for an action that only asks for an approval, or withdraws
    returns_wait: ClassVar[bool] = False  # `run` spends the `timeout` parameter by returning a Wait

    @abstractmethod
    def run(self, call: C) -> Result | Wait:
        """Does the work. Everything that `call` hands out is authorized already."""

    def perform(self, call: C) -> Result | Wait:
        """What the dispatcher calls: `run`, and whatever must follow it however it ends."""
        return self.run(call)

    def level_for(self, params: Params) -> Level:
        return self.level

    def selectors(self, params: Params) -> Sequence[str]:
        """The parameters without which a change would go further, so that an empty one must not count as left out."""
        return [*(need.field for need in self.needs), "dry_run"]

    def affects(self, call: C) -> AffectedResources:
        """What the call acts on beyond its needs, such as the nodes of a rollout. It must have no effect."""
        return self.reach(call)

    def resolve_for_approval(self, call: C) -> Mapping[str, Any]:
        """More of `resolved`, for what only a node can tell. Asked only if approval is needed. It only reads."""
        return {}

    def preview_change(self, call: C) -> Preview | None:
        """What the call would do, for an approver and for a plan. The call is authorized by now. It only reads.

        Without it, they see the arguments alone, and are told that the call cannot be undone.
        """
        return None

    def changed_by_earlier_steps(self, call: C) -> Sequence[str]:
        """The keys of `resolved` that `call.earlier_steps` have changed. Any other must be as it was previewed."""
        return ()

    def repeats_after_revert(self, params: Params) -> bool:
        """True for a restart or a reload. A plan undoes it by running it again, once its earlier steps are undone."""
        return False

    def result_at_end(self, returned: DataResult, accepted: Sequence[Work]) -> DataResult:
        """For a plan, which waits for a call's jobs and commands: what it would have returned, had it waited."""
        ends = [row.result for row in accepted]
        worst = max(ends, key=lambda end: end.is_error)
        several = {"instances": [end.data for end in ends]} if len(ends) > 1 else {}
        return DataResult(returned.data | worst.data | several, worst.is_error)

    def conceal(self, params: object) -> object:
        """The parameters as the audit keeps them. They may not be valid."""
        return concealed(params, self.secret_params)

    def reach(self, call: C) -> AffectedResources:
        """The name of `affects` in 0.1."""
        return AffectedResources()

    def wait_seconds(self, params: Params) -> float:
        """How long the call may wait in all. Above 0, it counts against a cap on waiting calls."""
        return float(params.get("timeout", 0))

    def parked_seconds(self, params: Params) -> float:
        """The part of `wait_seconds` that is spent in a Wait. For the rest, the call holds a thread."""
        return float(params.get("timeout", 0)) if self.returns_wait else 0

    def is_urgent(self, params: Params) -> bool:
        """True for cancelling, stopping and rolling back, which no cap on waiting calls refuses."""
        return False

    @property
    def description(self) -> str:
        return " ".join((type(self).__doc__ or "").split())

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(self.input_schema)

    @property
    def read_only(self) -> bool:
        return self.level == Level.READ and type(self).level_for is BaseAction.level_for

    def is_optional(self, need: Need) -> bool:
        return need.field not in self.input_schema.get("required", ())
