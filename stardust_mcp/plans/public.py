"""What actions may import to work with plans."""

from stardust_mcp.jobs.queue import ended as plan_ended
from stardust_mcp.jobs.queue import wait_for as wait_for_plan
from stardust_mcp.plans.admission import cancel as cancel_plan
from stardust_mcp.plans.models import Plan
from stardust_mcp.plans.reports import STEP_BYTES, describe_plan, describe_preview
from stardust_mcp.plans.submission import MAX_STEPS, Submission
from stardust_mcp.plans.submission import authorize as authorize_plan
from stardust_mcp.plans.submission import conceal as conceal_steps
from stardust_mcp.plans.submission import preview as preview_plan
from stardust_mcp.plans.submission import submit as submit_plan
from stardust_mcp.plans.submission import unfinished as unfinished_plan

__all__ = [
    "MAX_STEPS",
    "STEP_BYTES",
    "Plan",
    "Submission",
    "authorize_plan",
    "cancel_plan",
    "conceal_steps",
    "describe_plan",
    "describe_preview",
    "plan_ended",
    "preview_plan",
    "submit_plan",
    "unfinished_plan",
    "wait_for_plan",
]
