"""What actions may import to work with nodes: their health, commands, logs and the remote tools."""

from stardust_mcp.fleet.checkable import why_not_checkable
from stardust_mcp.fleet.commands import cancel as cancel_command
from stardust_mcp.fleet.commands import ended as commands_ended
from stardust_mcp.fleet.commands import kill_reported, wait_for_kill, was_killed
from stardust_mcp.fleet.commands import result_of as command_result
from stardust_mcp.fleet.commands import submit as submit_command
from stardust_mcp.fleet.commands import wait_for as wait_for_command
from stardust_mcp.fleet.fan_out import MAX_NODES, load_projects, run_on_all, tagged
from stardust_mcp.fleet.log_search import FleetLogSearch
from stardust_mcp.fleet.models import Command, Health
from stardust_mcp.fleet.probes import time_limit as probe_time_limit
from stardust_mcp.fleet.resource_types import NODE_SEARCH_FIELDS, describe_node, with_health
from stardust_mcp.fleet.scoped import MAX_LISTED, ScopedFleet, nothing_matches, select_node
from stardust_mcp.fleet.targets import targets_of
from stardust_mcp.protocol.failures import TimedOut
from stardust_mcp.remote.checks import CERTIFICATE_SECONDS, check_connection
from stardust_mcp.remote.checks.destination import Destination
from stardust_mcp.remote.confinement import OutsideReadablePaths
from stardust_mcp.remote.containers import control as control_container
from stardust_mcp.remote.containers import state as container_state
from stardust_mcp.remote.diagnosis import diagnose
from stardust_mcp.remote.gates import require_mutations
from stardust_mcp.remote.log_search.reader import Findings as LogFindings
from stardust_mcp.remote.logs import Container as ContainerLog
from stardust_mcp.remote.logs import File as FileLog
from stardust_mcp.remote.logs import Unit as UnitLog
from stardust_mcp.remote.logs import logs as read_log
from stardust_mcp.remote.services import control as control_service
from stardust_mcp.remote.services import status as service_status
from stardust_mcp.remote.target import Target
from stardust_mcp.remote.tools import PLATFORM_SPECS, ToolSpec, run_tool
from stardust_mcp.remote.tools.files import inline_content
from stardust_mcp.remote.unreachable import Unreachable

__all__ = [
    "CERTIFICATE_SECONDS",
    "MAX_LISTED",
    "MAX_NODES",
    "NODE_SEARCH_FIELDS",
    "PLATFORM_SPECS",
    "Command",
    "ContainerLog",
    "Destination",
    "FileLog",
    "FleetLogSearch",
    "Health",
    "LogFindings",
    "OutsideReadablePaths",
    "ScopedFleet",
    "Target",
    "TimedOut",
    "ToolSpec",
    "UnitLog",
    "Unreachable",
    "cancel_command",
    "check_connection",
    "command_result",
    "commands_ended",
    "container_state",
    "control_container",
    "control_service",
    "describe_node",
    "diagnose",
    "inline_content",
    "kill_reported",
    "load_projects",
    "nothing_matches",
    "probe_time_limit",
    "read_log",
    "require_mutations",
    "run_on_all",
    "run_tool",
    "select_node",
    "service_status",
    "submit_command",
    "tagged",
    "targets_of",
    "wait_for_command",
    "wait_for_kill",
    "was_killed",
    "why_not_checkable",
    "with_health",
]
