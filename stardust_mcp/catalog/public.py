"""What actions may import to work with instances and services."""

from stardust_mcp.catalog.commands import describe as describe_instance_command
from stardust_mcp.catalog.commands import ended as instance_commands_ended
from stardust_mcp.catalog.commands import send as send_instance_command
from stardust_mcp.catalog.commands import wait_for as wait_for_instance_commands
from stardust_mcp.catalog.models import Instance, InstanceCommand, ServiceProvider
from stardust_mcp.catalog.resource_types import (
    PROVIDER_SEARCH_FIELDS,
    describe_provider,
    describe_resolution,
    providers_enabled,
    with_service,
)
from stardust_mcp.catalog.services import resolve as resolve_service
from stardust_mcp.catalog.services import why_unresolved

__all__ = [
    "PROVIDER_SEARCH_FIELDS",
    "Instance",
    "InstanceCommand",
    "ServiceProvider",
    "describe_instance_command",
    "describe_provider",
    "describe_resolution",
    "instance_commands_ended",
    "providers_enabled",
    "resolve_service",
    "send_instance_command",
    "wait_for_instance_commands",
    "why_unresolved",
    "with_service",
]
