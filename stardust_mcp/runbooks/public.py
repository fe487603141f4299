"""What actions may import to offer runbooks."""

from stardust_mcp.fleet.fan_out import MAX_NODES
from stardust_mcp.jobs.models import Job
from stardust_mcp.runbooks.models import MODULE, Runbook
from stardust_mcp.runbooks.params import RunbookParameters, schemas_of, secret_names
from stardust_mcp.runbooks.previews import PREVIEW_SECONDS, RunbookPreview
from stardust_mcp.runbooks.previews import run as preview_run
from stardust_mcp.runbooks.reports import describe as describe_nodes
from stardust_mcp.runbooks.targets import candidates

__all__ = [
    "MAX_NODES",
    "MODULE",
    "PREVIEW_SECONDS",
    "Job",
    "Runbook",
    "RunbookParameters",
    "RunbookPreview",
    "candidates",
    "describe_nodes",
    "preview_run",
    "schemas_of",
    "secret_names",
]
