"""What actions may import to work with an app's config."""

from stardust_mcp.configs.editing import discard as discard_config
from stardust_mcp.configs.editing import roll_back as roll_back_config
from stardust_mcp.configs.editing import write as write_config
from stardust_mcp.configs.entries import Change, Entry
from stardust_mcp.configs.history import as_diff as config_diff
from stardust_mcp.configs.history import changes_in
from stardust_mcp.configs.history import redacted as redact_changes
from stardust_mcp.configs.models import ConfigVersion
from stardust_mcp.configs.previews import ConfigPreview, Edit, preview_rollback, preview_write
from stardust_mcp.configs.published import draft_on, fingerprint_of, staged_on
from stardust_mcp.configs.published import latest as latest_version
from stardust_mcp.configs.redaction import ConfigRedactor, fingerprint
from stardust_mcp.configs.rules import MAX_ENTRIES, NeedsShell

__all__ = [
    "MAX_ENTRIES",
    "Change",
    "ConfigPreview",
    "ConfigRedactor",
    "ConfigVersion",
    "Edit",
    "Entry",
    "NeedsShell",
    "changes_in",
    "config_diff",
    "discard_config",
    "draft_on",
    "fingerprint",
    "fingerprint_of",
    "latest_version",
    "preview_rollback",
    "preview_write",
    "redact_changes",
    "roll_back_config",
    "staged_on",
    "write_config",
]
