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
from stardust_mcp.access.models import Approval, Token, granted_model
from stardust_mcp.access.principal import Principal
from stardust_mcp.access.scope import ALL, GrantType
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.crypto import derived_key
from stardust_mcp.core.id_sets import join_ids
from stardust_mcp.core.notifications import notify
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.times import iso
from stardust_mcp.protocol.failures import ApprovalRequired, Busy, Failed, Forbidden

MAX_PENDING = 20  # for each caller, so that none can bury the people who decide

Status = Approval.Status


def pending() -> QuerySet[Approval]:
    return Approval.objects.filter(status=Status.PENDING, expire_time__gt=timezone.now())


def claim(
    caller: Principal,
    auth: AuthContext,
    arguments: Mapping[str, Any],
    affected: AffectedResources,
    *,
    base_url: str,
    reason: str = "",
    runs_when_approved: bool = False,
    unattended: bool = False,
) -> Approval:
    """Uses up the approval of this very call. Without one, asks for it (once) and raises ApprovalRequired.

    A caller who could approve the call has confirmed it by making it, which is recorded as their approval. That does
    not hold for an `unattended` call, which is made in their name.
    """
    request, fingerprint = _request(arguments, affected), _fingerprint(auth, arguments, affected)
    targets = {resource.label: str(resource) for resource in affected.resources}
    projects = join_ids(affected.project_ids)
    own_call = not unattended and may_approve(caller, auth.actor, affected.project_ids)

    same_call, now = Approval.objects.filter(fingerprint=fingerprint), timezone.now()
    still_open = same_call.filter(status__in=Approval.OPEN)
    still_open.filter(expire_time__lte=now).update(status=Status.EXPIRED)
    still_open.exclude(projects__in=["", projects]).update(status=Status.REVOKED)  # a target moved to another team
    while True:  # goes round again only after a change: its own approval, or a concurrent repeat
        approval = same_call.filter(status__in=[*Approval.OPEN, Status.DENIED], expire_time__gt=now).last()
        if approval is None:
            draft = Approval(fingerprint=fingerprint, request_json=request, targets=targets, projects=projects)
            draft.auth, draft.reason, draft.outcome = auth, current_masker().text(reason), ""
            draft.runs_when_approved = runs_when_approved and not own_call
            approval = _ask(draft, base_url, announce=not own_call)
        if approval is None:
            continue
        if approval.status == Status.DENIED:
            raise Forbidden(f"{approval.decided_by} denied this call.", approval_id=approval.pk)
        if approval.status == Status.PENDING and own_call:
            decide(caller, approval.pk, approve=True)
        elif approval.status == Status.PENDING:
            url = base_url + approval.get_absolute_url()
            then = "repeat the call with the same arguments; approval_get waits for the decision"
            raise ApprovalRequired(
                f"Nothing was done: a person must approve this call at {url} (approval_id {approval.pk}). "
                f"Once they have, {'it runs by itself' if approval.runs_when_approved else then}.",
                approval_id=approval.pk,
                url=url,
                expire_time=iso(approval.expire_time),
            )
        elif same_call.filter(pk=approval.pk, status=Status.APPROVED).update(status=Status.USED):
            return approval


def was_asked(auth: AuthContext, arguments: Mapping[str, Any], affected: AffectedResources) -> bool:
    """Whether this very call is pending, approved or denied."""
    same_call = Approval.objects.filter(fingerprint=_fingerprint(auth, arguments, affected))
    return same_call.filter(status__in=[*Approval.OPEN, Status.DENIED], expire_time__gt=timezone.now()).exists()


def _request(arguments: Mapping[str, Any], affected: AffectedResources) -> str:
    return json.dumps({"arguments": arguments, "resolved": affected.resolved}, sort_keys=True, default=str)


def _fingerprint(auth: AuthContext, arguments: Mapping[str, Any], affected: AffectedResources) -> str:
    labels = sorted({resource.label for resource in affected.resources})
    bound = json.dumps([auth.actor.kind, auth.actor.id, auth.action, auth.level, labels, _request(arguments, affected)])
    return hmac.new(derived_key("approval"), bound.encode(), hashlib.sha256).hexdigest()


def still_holds(caller: Principal, auth: AuthContext, affected: AffectedResources) -> bool:
    """Whether queued work has an approval for all that its next step affects."""
    used = Approval.objects.filter(pk=auth.approval_id or 0, status=Status.USED)
    approved = used.values_list("targets", flat=True).first()
    if approved is not None and all(resource.label in approved for resource in affected.resources):
        return True
    return may_approve(caller, auth.actor, affected.project_ids)


def may_approve(decider: Principal, asker: Actor, project_ids: set[int]) -> bool:
    approves = decider.scope.approves
    return (ALL in approves or project_ids <= approves) and not _breaks_four_eyes(decider.actor, asker, project_ids)


def _breaks_four_eyes(decider: Actor, asker: Actor, project_ids: set[int]) -> bool:
    if decider.kind != ActorKind.USER:
        return False
    owns_it = Token.objects.filter(pk=asker.token_id or 0, owner=decider.id)
    is_own = (asker.kind, asker.id) == (decider.kind, decider.id) or owns_it.exists()
    projects: Any = granted_model(GrantType.PROJECT)._default_manager
    return is_own and bool(projects.filter(pk__in=project_ids, four_eyes=True).exists())


def _ask(approval: Approval, base_url: str, *, announce: bool) -> Approval | None:
    if pending().filter(Approval.asked_by(approval.auth.actor)).count() >= MAX_PENDING:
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
            if announce:
                title = f"{approval.actor_name} asks to run {approval.auth_action}"
                notify(title, "\n".join(lines), approval.project_ids)
    except IntegrityError:
        return None
    return approval


@transaction.atomic
def decide(decider: Principal, approval_id: int, *, approve: bool) -> Approval:
    if not decider.scope.approves:
        raise Forbidden("Only a person who is an approver can decide on an approval.")
    approval = Approval.objects.filter(Approval.decidable_by(decider.scope), pk=approval_id).first()
    if approval is None:
        raise Failed(f"There is no approval {approval_id}.")
    actor = decider.actor
    if approve and not may_approve(decider, approval.auth.actor, approval.project_ids):
        raise Forbidden("Under four_eyes, nobody approves their own request, or one from a token that they own.")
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
    approval.refresh_from_db()
    if not decided:
        raise Failed(f"Approval {approval_id} is {approval.state}, not pending.")
    details = {"asked_by": approval.actor_name, "action": approval.auth_action}
    record_change(actor, f"approval_{'approve' if approve else 'deny'}", details, [approval], approval.targets)
    return approval


def revoke_open(token_id: int) -> None:
    Approval.objects.filter(actor_kind=ActorKind.TOKEN, actor_id=token_id, status__in=Approval.OPEN).update(
        status=Status.REVOKED
    )
