"""What actions may import to work with approvals."""

from stardust_mcp.access.approvals import Request as ApprovalRequest
from stardust_mcp.access.approvals import ask as ask_for_approval
from stardust_mcp.access.approvals import cancel as cancel_approval
from stardust_mcp.access.approvals import decided as approval_decided
from stardust_mcp.access.authorization import are_own_requests
from stardust_mcp.access.models import Approval
from stardust_mcp.access.principal import load as load_principal
from stardust_mcp.access.windows import DECISION_TIME as WINDOW_DECISION_TIME
from stardust_mcp.access.windows import MAX_MINUTES as MAX_WINDOW_MINUTES

__all__ = [
    "MAX_WINDOW_MINUTES",
    "WINDOW_DECISION_TIME",
    "Approval",
    "ApprovalRequest",
    "approval_decided",
    "are_own_requests",
    "ask_for_approval",
    "cancel_approval",
    "load_principal",
]
