"""What actions may import to read the record of changes."""

from stardust_mcp.changes.models import Change
from stardust_mcp.changes.reading import as_seen_by, names_of
from stardust_mcp.changes.recording import masked_code

__all__ = ["Change", "as_seen_by", "masked_code", "names_of"]
