"""What actions may import to compare nodes."""

from stardust_mcp.comparison.groups import compare
from stardust_mcp.comparison.reading import SnapshotReader
from stardust_mcp.remote.listings import LISTINGS

__all__ = ["LISTINGS", "SnapshotReader", "compare"]
