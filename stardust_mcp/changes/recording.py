from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.models import Approval
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.core.masking import Masker
from stardust_mcp.core.secret_values import current_masker, last_masker
from stardust_mcp.core.shell_masking import mask_code
from stardust_mcp.core.text import storable

_GRACE_SECONDS = 60


@dataclass(frozen=True)
class ChangeDraft:
    """A change and its nodes' shares, none of them saved."""

    change: Change
    nodes: Sequence[NodeChange] = ()


@transaction.atomic
def record(auth: AuthContext, draft: ChangeDraft, masker: Masker | None = None) -> Change:
    change, masker = draft.change, masker or current_masker()
    change.auth, change.plan_step_id, change.approver = auth, auth.plan_step_id, approver_of(auth)
    change.summary, change.reason = storable(masker.text(change.summary)), storable(masker.text(auth.reason))
    change.deadline = change.deadline or deadline_after(settings.STARDUST_MAX_TIMEOUT)
    change.save()
    for share in draft.nodes:
        share.change = change
    NodeChange.objects.bulk_create(draft.nodes)
    return change


def deadline_after(wait_seconds: float) -> datetime:
    """By when a call that may wait this long has surely ended."""
    return timezone.now() + timedelta(seconds=max(wait_seconds, settings.STARDUST_ACTION_TIMEOUT) + _GRACE_SECONDS)


def masked_code(code: str) -> str:
    """For use in a call, which has just brought the masker up to date."""
    return storable(mask_code(code, last_masker()))


def approver_of(auth: AuthContext) -> str:
    if auth.approval_id is None:
        return ""
    return Approval.objects.filter(pk=auth.approval_id).values_list("decided_by", flat=True).first() or ""
