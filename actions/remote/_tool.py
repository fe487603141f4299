"""What the seven actions share. Their parameters and their work are the standalone server's own."""

from functools import cached_property
from typing import ClassVar

from stardust_mcp.fleet.public import PLATFORM_SPECS, ScopedFleet, ToolSpec, require_mutations, run_tool, select_node
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    Call,
    Level,
    Need,
    Node,
    Parameters,
    Params,
    SummaryResult,
    settings,
)


def _named_node(call: Call) -> list[Node]:
    node = select_node(call.scope, PLATFORM_SPECS[call.auth.action], call.params)
    return [node] if node else []


class RemoteTool(Action):
    module = "remote"
    needs = [Need(Node, "target", select=_named_node)]
    spec: ClassVar[ToolSpec]

    def is_urgent(self, params: Params) -> bool:
        return params.get("operation") in ("stop", "kill")

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "name"):  # a further base
            return
        cls.spec = PLATFORM_SPECS[cls.name]
        cls.input_schema = cls.spec.parameters.schema
        cls.level = min(Level[effect.upper()] for effect in cls.spec.effects.values())

    @property
    def description(self) -> str:
        return self.spec.description

    @cached_property
    def parameters(self) -> Parameters:
        return self.spec.parameters

    @property
    def read_only(self) -> bool:
        return self.spec.read_only

    def level_for(self, params: Params) -> Level:
        return Level[self.spec.effect(params).upper()]

    def wait_seconds(self, params: Params) -> float:
        return self.spec.time_limit(params, settings.STARDUST_ACTION_TIMEOUT)

    def affects(self, call: Call) -> AffectedResources:
        if self.spec.mutates(call.params):  # now, so that nobody is asked to approve an upload that must be refused
            node = call.one(Node)
            require_mutations(node.name, node.allow_mutations)
        return AffectedResources()

    def run(self, call: Call) -> SummaryResult:
        node = call.maybe(Node)
        return run_tool(
            self.spec,
            call.params,
            ScopedFleet(call.scope, call.base_url, call.cancelled),
            call.connector,
            target=call.target(node) if node else None,
            timeout=settings.STARDUST_ACTION_TIMEOUT,
            read_anywhere=call.auth.level == Level.SHELL,
        )
