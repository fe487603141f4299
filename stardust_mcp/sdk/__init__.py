"""The public names that an action imports. docs/writing-an-action.md shows how they fit together."""

from django.conf import settings

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.access.scope import Level, Scope
from stardust_mcp.catalog.models import App
from stardust_mcp.core.actor import ActorKind
from stardust_mcp.core.masking import MASK, Verbatim
from stardust_mcp.core.previews import Preview, PreviewPart
from stardust_mcp.core.queries import containing, equal_to, filtered_out
from stardust_mcp.core.text import head_and_tail
from stardust_mcp.core.times import iso
from stardust_mcp.dispatch.action_source import ActionSource
from stardust_mcp.dispatch.call import EarlierStep
from stardust_mcp.dispatch.work import Work
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.fleet.parallel import in_parallel
from stardust_mcp.protocol.arguments import Parameters
from stardust_mcp.protocol.failures import Busy, Failed, Failure, Forbidden, InvalidParams, NotFound
from stardust_mcp.protocol.tools import DataResult, SummaryResult
from stardust_mcp.remote.shell import Script, sh
from stardust_mcp.sdk import reverts, schema
from stardust_mcp.sdk.action import Action, Escalate, Need, Result, Wait
from stardust_mcp.sdk.call import Call, Params, Revert

Reach = AffectedResources  # its name in 0.1

reverts.register()

__all__ = [
    "MASK",
    "Action",
    "ActionSource",
    "ActorKind",
    "AffectedResources",
    "App",
    "Busy",
    "Call",
    "DataResult",
    "EarlierStep",
    "Escalate",
    "Failed",
    "Failure",
    "Forbidden",
    "InvalidParams",
    "Level",
    "Need",
    "Node",
    "NotFound",
    "Parameters",
    "Params",
    "Preview",
    "PreviewPart",
    "Project",
    "Reach",
    "Result",
    "Revert",
    "Scope",
    "Script",
    "SummaryResult",
    "Verbatim",
    "Wait",
    "Work",
    "containing",
    "equal_to",
    "filtered_out",
    "head_and_tail",
    "in_parallel",
    "iso",
    "schema",
    "settings",
    "sh",
]
