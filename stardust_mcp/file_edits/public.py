"""What actions may import to edit files, and to record uploads."""

from stardust_mcp.file_edits.editing import Edit
from stardust_mcp.file_edits.node_edits import MAX_FILE_BYTES
from stardust_mcp.file_edits.previews import (
    EditRequest,
    FilePreview,
    preview_edit,
    preview_of_misfit,
    unfinished_repeat,
)
from stardust_mcp.file_edits.reading import READ_SECONDS
from stardust_mcp.file_edits.reports import describe_dry_run, describe_edit
from stardust_mcp.file_edits.uploads import Upload
from stardust_mcp.jobs.public import Job
from stardust_mcp.remote.confinement import OutsideReadablePaths
from stardust_mcp.remote.gates import require_mutations
from stardust_mcp.remote.rewriting import OutsideRoots
from stardust_mcp.remote.tools.files import inline_content

__all__ = [
    "MAX_FILE_BYTES",
    "READ_SECONDS",
    "Edit",
    "EditRequest",
    "FilePreview",
    "Job",
    "OutsideReadablePaths",
    "OutsideRoots",
    "Upload",
    "describe_dry_run",
    "describe_edit",
    "inline_content",
    "preview_edit",
    "preview_of_misfit",
    "require_mutations",
    "unfinished_repeat",
]
