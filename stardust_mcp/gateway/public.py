"""What actions may import to work with routes and clusters."""

from stardust_mcp.gateway.backends import Backends, backends_of
from stardust_mcp.gateway.models import Cluster, Route

__all__ = ["Backends", "Cluster", "Route", "backends_of"]
