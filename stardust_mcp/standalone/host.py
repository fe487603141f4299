"""The seven remote tools, on the targets of the config."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from stardust_mcp.protocol.arguments import suggest
from stardust_mcp.protocol.crashes import as_failure
from stardust_mcp.protocol.tools import SummaryResult, Tool, ToolCall
from stardust_mcp.remote.config import Config
from stardust_mcp.remote.state import TargetState
from stardust_mcp.remote.target import Target
from stardust_mcp.remote.tools import SPECS, run_tool
from stardust_mcp.standalone.connections import Connections
from stardust_mcp.standalone.prober import Prober
from stardust_mcp.standalone.statefile import read_states
from stardust_mcp.standalone.stdio import log


@dataclass(frozen=True)
class ConfiguredFleet:
    config: Config
    prober: Prober
    cancel: threading.Event

    panel_url = None

    @property
    def config_errors(self) -> Sequence[str]:
        return self.config.errors

    @property
    def state_file(self) -> str:
        return str(self.config.state_file)

    def targets(self) -> Sequence[Target]:
        return self.config.targets

    def states(self, targets: Sequence[Target], *, refresh: bool) -> Sequence[TargetState]:
        if refresh:
            self.prober.refresh(targets, self.cancel)
        states = [self.prober.state(target) for target in targets]
        unprobed = [state.target for state in states if state.last_probe_at is None and state.target.enabled]
        borrowed = read_states(self.config.state_file, unprobed) if unprobed else {}
        return [borrowed.get(state.target.id, state) for state in states]


@dataclass(frozen=True)
class RemoteHost:
    """Serves one request, and stops its work when `cancel` is set."""

    config: Config
    connections: Connections
    prober: Prober
    cancel: threading.Event

    instructions = (
        "Operate the configured ssh, WSL and local targets. Call remote_status first: it lists the targets and "
        "their health. Prefer the typed tools to remote_exec, which runs any shell command."
    )

    def tools(self) -> Sequence[Tool]:
        return [spec.tool() for spec in SPECS.values()]

    def call(self, call: ToolCall) -> SummaryResult:
        spec = SPECS.get(call.name)
        if spec is None:
            available = f"Available tools: {', '.join(SPECS)}."
            return SummaryResult(False, f"Unknown tool '{call.name}'.{suggest(call.name, SPECS)} {available}")
        try:
            arguments = spec.parameters.accept(spec.parameters.without_client_keys(call.arguments))
            fleet = ConfiguredFleet(self.config, self.prober, self.cancel)
            connector = self.connections.connector(self.cancel)
            return run_tool(spec, arguments, fleet, connector, timeout=self.config.timeout)
        except Exception as error:
            return SummaryResult.from_failure(as_failure(error, call.name))

    def greet(self, client_name: str) -> None:
        log(f"client: {client_name or '(unnamed)'}")

    def reject(self, call: ToolCall, reason: str) -> None:
        log(f"refused a call of '{call.name}': {reason}")
