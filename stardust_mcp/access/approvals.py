"""Holding a call until a person has approved exactly that call."""

import hashlib
import hmac
import json
from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.utils import timezone

from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.models import Approval
from stardust_mcp.audit.changes import record_change
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.crypto import derived_key
from stardust_mcp.core.notifications import notify
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.times import iso
from stardust_mcp.protocol.failures import ApprovalRequired, Busy, Failed, Forbidden

MAX_PENDING = 20  # for each token, so that none can bury the people who decide

Status = Approval.Status


def pending() -> QuerySet[Approval]:
    return Approval.objects.filter(status=Status.PENDING, expire_time__gt=timezone.now())


def claim(
    auth: AuthContext, arguments: Mapping[str, Any], affected: AffectedResources, *, base_url: str, reason: str = ""
) -> Approval:
    """Uses up the approval of this very call. Without one, asks for it (once) and raises ApprovalRequired."""
    request = json.dumps({"arguments": arguments, "resolved": affected.resolved}, sort_keys=True, default=str)
    targets = {resource.label: str(resource) for resource in affected.resources}
    bound = json.dumps([auth.actor.kind, auth.actor.id, auth.action, auth.level, sorted(targets), request])
    fingerprint = hmac.new(derived_key("approval"), bound.encode(), hashlib.sha256).hexdigest()

    same_call, now = Approval.objects.filter(fingerprint=fingerprint), timezone.now()
    same_call.filter(status__in=Approval.OPEN, expire_time__lte=now).update(status=Status.EXPIRED)
    while True:  # goes round again only when a concurrent repeat got in between
        approval = same_call.filter(status__in=[*Approval.OPEN, Status.DENIED], expire_time__gt=now).last()
        if approval is None:
            draft = Approval(fingerprint=fingerprint, request_json=request, targets=targets)
            draft.auth, draft.reason = auth, current_masker().text(reason)
            approval = _ask(draft, base_url)
        if approval is None:
            continue
        if approval.status == Status.DENIED:
            raise Forbidden(f"{approval.decided_by} denied this call.", approval_id=approval.pk)
        if approval.status == Status.PENDING:
            url = base_url + approval.get_absolute_url()
            raise ApprovalRequired(
                f"Nothing was done: a person must approve this call at {url} (approval_id {approval.pk}). "
                "Once they have, repeat the call with the same arguments; approval_get waits for the decision.",
                approval_id=approval.pk,
                url=url,
                expire_time=iso(approval.expire_time),
            )
        if same_call.filter(pk=approval.pk, status=Status.APPROVED).update(status=Status.USED):
            return approval


def _ask(approval: Approval, base_url: str) -> Approval | None:
    if pending().filter(actor_kind=approval.actor_kind, actor_id=approval.actor_id).count() >= MAX_PENDING:
        raise Busy(f"{MAX_PENDING} calls of yours wait for approval already, which is the limit. Nothing was done.")
    approval.expire_time = timezone.now() + Approval.LIFETIME
    try:
        with transaction.atomic():
            approval.save()
            lines = [
                f"Targets: {', '.join(approval.targets.values())}",
                f"Reason given: {approval.reason or 'none'}",
                f"Decide: {base_url}{approval.get_absolute_url()}",
            ]
            notify(f"{approval.actor_name} asks to run {approval.auth_action}", "\n".join(lines))
    except IntegrityError:
        return None
    return approval


@transaction.atomic
def decide(actor: Actor, approval_id: int, *, approve: bool) -> Approval:
    if actor.kind not in (ActorKind.USER, ActorKind.COMMAND_LINE):
        raise Forbidden("Only a person can decide on an approval.")
    now = timezone.now()
    decided = (
        pending()
        .filter(pk=approval_id)
        .update(
            status=Status.APPROVED if approve else Status.DENIED,
            decided_by=actor.name,
            decided_at=now,
            expire_time=now + Approval.LIFETIME,
        )
    )
    approval = Approval.objects.filter(pk=approval_id).first()
    if approval is None:
        raise Failed(f"There is no approval {approval_id}.")
    if not decided:
        raise Failed(f"Approval {approval_id} is {approval.state}, not pending.")
    details = {"asked_by": approval.actor_name, "action": approval.auth_action}
    record_change(actor, f"approval_{'approve' if approve else 'deny'}", details, [approval.label, *approval.targets])
    return approval


def revoke_open(token_id: int) -> None:
    Approval.objects.filter(Approval.asked_by(token_id), status__in=Approval.OPEN).update(status=Status.REVOKED)
