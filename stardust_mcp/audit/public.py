"""What actions may import to work with the audit log."""

from stardust_mcp.audit.models import Entry, Outcome

__all__ = ["Entry", "Outcome"]
