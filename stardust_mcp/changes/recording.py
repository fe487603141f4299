from collections.abc import Sequence
from dataclasses import dataclass

from django.db import transaction

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.models import Approval
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import storable


@dataclass(frozen=True)
class ChangeDraft:
    """A change and its nodes' shares, none of them saved."""

    change: Change
    nodes: Sequence[NodeChange] = ()


@transaction.atomic
def record(auth: AuthContext, draft: ChangeDraft) -> Change:
    change, masker = draft.change, current_masker()
    change.auth, change.plan_step_id, change.approver = auth, auth.plan_step_id, approver_of(auth)
    change.summary, change.reason = storable(masker.text(change.summary)), storable(masker.text(auth.reason))
    change.save()
    for share in draft.nodes:
        share.change = change
    NodeChange.objects.bulk_create(draft.nodes)
    return change


def approver_of(auth: AuthContext) -> str:
    if auth.approval_id is None:
        return ""
    return Approval.objects.filter(pk=auth.approval_id).values_list("decided_by", flat=True).first() or ""
