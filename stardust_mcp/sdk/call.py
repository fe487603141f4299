"""What an action is handed, with the means to run scripts on nodes."""

from functools import cached_property

from django.conf import settings

from stardust_mcp.core.waiting import release_connection
from stardust_mcp.dispatch.call import BaseCall, Params
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.remote.connector import Completed, Connector
from stardust_mcp.remote.shell import Script
from stardust_mcp.remote.target import Target

__all__ = ["Call", "Params"]


class Call(BaseCall):
    @cached_property
    def connector(self) -> Connector:
        """Masks what nodes print, and kills what still runs at the deadline."""
        return new_connector(self.cancelled)

    def target(self, node: Node) -> Target:
        """The node as `stardust_mcp.remote` takes it. Hands the database connection back, since a wait follows."""
        target = target_of(node)
        release_connection()
        return target

    def run(self, node: Node, script: Script, *, timeout: float = 25) -> Completed:
        return self.connector.run(self.target(node), script, timeout=timeout, max_bytes=settings.STARDUST_OUTPUT_BYTES)
