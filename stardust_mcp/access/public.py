"""What actions may import to work with approvals."""

from stardust_mcp.access.models import Approval

__all__ = ["Approval"]
