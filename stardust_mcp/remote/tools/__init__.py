"""The seven remote tools, shared by the standalone server and the platform.

Importing this package loads only the specs. A tool's own module is loaded when it is first called.
"""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.remote.gates import require_mutations
from stardust_mcp.remote.state import Status, TargetState
from stardust_mcp.remote.target import Target, resolve
from stardust_mcp.remote.tools.call import Call, Fleet
from stardust_mcp.remote.tools.specs import PLATFORM_SPECS, SPECS, Effect, ToolSpec

if TYPE_CHECKING:
    from stardust_mcp.remote.connector import Connector

__all__ = [
    "PLATFORM_SPECS",
    "SPECS",
    "Effect",
    "Fleet",
    "Status",
    "TargetState",
    "ToolSpec",
    "run_tool",
    "select_target",
]


def select_target(spec: ToolSpec, arguments: Mapping[str, Any], targets: Sequence[Target]) -> Target | None:
    """The target that a call names, or None when it is about all of them."""
    wanted = arguments.get("target", "")
    if not wanted.strip() and not spec.needs_target:
        return None
    return resolve(targets, wanted, exact=spec.on_platform and spec.effect(arguments) != "read")


def run_tool(
    spec: ToolSpec,
    arguments: Mapping[str, Any],
    fleet: Fleet,
    connector: "Connector",
    *,
    target: Target | None = None,
    timeout: float = 60,
    read_anywhere: bool = False,
) -> SummaryResult:
    """Run a call whose arguments `spec.parameters` has accepted. A refusal is raised as a Failure.

    `target`: what `select_target` gave, when the caller has authorized it beforehand.
    `timeout`: seconds, for a call and a target that name none.
    `read_anywhere`: lifts `readable_paths`, which bind only the platform's specs.
    """
    target = target or select_target(spec, arguments, fleet.targets())
    if target and spec.needs_target:
        if not target.enabled:
            raise Failed(f"{target.name} is disabled.")
        if spec.mutates(arguments):
            require_mutations(target.name, target.allow_mutations)
    call = Call(
        spec=spec,
        arguments=spec.clamp(arguments),
        fleet=fleet,
        connector=connector,
        named=target,
        timeout=spec.time_limit(arguments, (target and target.timeout) or timeout),
        confined=spec.on_platform and not read_anywhere,
    )
    result: SummaryResult = import_module(f"{__name__}.{spec.name.removeprefix('remote_')}").run(call)
    return result
