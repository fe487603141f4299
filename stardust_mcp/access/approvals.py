"""Holding a call until a person has approved exactly that call."""

import hashlib
import hmac
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from stardust_mcp.access import windows
from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.models import APPROVAL_STATUS, Approval, Token, granted_model
from stardust_mcp.access.principal import Principal
from stardust_mcp.access.scope import ALL, GrantType
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.core.crypto import digest_key
from stardust_mcp.core.id_sets import join_ids
from stardust_mcp.core.notifications import notify
from stardust_mcp.core.previews import CallPreview
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import storable
from stardust_mcp.core.times import iso
from stardust_mcp.core.waiting import Condition
from stardust_mcp.protocol.failures import ApprovalRequired, Busy, Failed, Forbidden

MAX_PENDING = 20  # for each caller, so that none can bury the people who decide
MAX_NOTE = 2000

Status = Approval.Status


@dataclass(frozen=True)
class Request:
    """What a person is asked to decide on."""

    auth: AuthContext
    arguments: Mapping[str, Any]
    affected: AffectedResources
    base_url: str
    previews: Callable[[], Sequence[CallPreview]] = tuple  # called only if it was not asked before
    title: str = ""  # after the caller's name, in the notification
    lifetime: timedelta = Approval.LIFETIME  # for the decision
    window_minutes: int | None = None
    runs_when_approved: bool = False


def pending() -> QuerySet[Approval]:
    return Approval.objects.filter(status=Status.PENDING, expire_time__gt=timezone.now())


def claim(caller: Principal, request: Request, *, unattended: bool = False) -> Approval:
    """Uses up the approval of this very call. Without one, asks for it (once) and raises ApprovalRequired."""
    while True:  # goes round again only if a concurrent repeat has used it
        approval = ask(caller, request, unattended=unattended)
        if approval.status == Status.PENDING:
            url = request.base_url + approval.get_absolute_url()
            then = (
                "repeat the call with the same arguments; approval_get waits for the decision. If more changes follow, "
                "send them all with plan_submit instead: a plan needs one approval, and then runs by itself"
            )
            raise ApprovalRequired(
                f"Nothing was done: a person must approve this call at {url} (approval_id {approval.pk}). "
                f"Once they have, {'it runs by itself' if approval.runs_when_approved else then}.",
                approval_id=approval.pk,
                url=url,
                expire_time=iso(approval.expire_time),
            )
        if use(approval.pk):
            return approval


def use(approval_id: int) -> bool:
    return bool(Approval.objects.filter(pk=approval_id, status=Status.APPROVED).update(status=Status.USED))


def ask(caller: Principal, request: Request, *, unattended: bool = False) -> Approval:
    """The pending or approved request of this very call, which is made if there is none. Raises if it was denied.

    A caller who could approve the call has confirmed it by making it, which is recorded as their approval. That does
    not hold for an `unattended` call, which is made in their name.
    """
    auth, affected = request.auth, request.affected
    fingerprint = _fingerprint(auth, request.arguments, affected)
    own_call = not unattended and may_approve(caller, auth.actor, affected.project_ids)

    same_call, now = Approval.objects.filter(fingerprint=fingerprint), timezone.now()
    still_open = same_call.filter(status__in=Approval.OPEN)
    still_open.filter(expire_time__lte=now).update(status=Status.EXPIRED)
    moved = still_open.exclude(projects__in=["", join_ids(affected.project_ids)])  # a target, to another team
    moved.update(status=Status.REVOKED)
    while True:  # goes round again only after a change: its own approval, or a concurrent repeat
        approval = same_call.filter(status__in=[*Approval.OPEN, Status.DENIED], expire_time__gt=now).last()
        approval = approval or _create(request, fingerprint, own_call=own_call)
        if approval is None:
            continue
        if approval.status == Status.DENIED:
            raise Forbidden(denial_of(approval), approval_id=approval.pk)
        if approval.status == Status.APPROVED or not own_call:
            return approval
        decide(caller, approval.pk, approve=True)


def denial_of(approval: Approval, what: str = "this call") -> str:
    return f"{approval.decided_by} denied {what}." + (f" Their note: {approval.note}" if approval.note else "")


def was_asked(auth: AuthContext, arguments: Mapping[str, Any], affected: AffectedResources) -> bool:
    """Whether this very call is pending, approved or denied."""
    same_call = Approval.objects.filter(fingerprint=_fingerprint(auth, arguments, affected))
    return same_call.filter(status__in=[*Approval.OPEN, Status.DENIED], expire_time__gt=timezone.now()).exists()


def _request(arguments: Mapping[str, Any], affected: AffectedResources) -> str:
    return json.dumps({"arguments": arguments, "resolved": affected.resolved}, sort_keys=True, default=str)


def _fingerprint(auth: AuthContext, arguments: Mapping[str, Any], affected: AffectedResources) -> str:
    labels = sorted({resource.label for resource in affected.resources})
    bound = json.dumps([auth.actor.kind, auth.actor.id, auth.action, auth.level, labels, _request(arguments, affected)])
    return hmac.new(digest_key().derive("approval"), bound.encode(), hashlib.sha256).hexdigest()


def still_holds(caller: Principal, auth: AuthContext, affected: AffectedResources) -> bool:
    """Whether queued work has an approval for all that its next step affects."""
    # Work that began in an access window goes on when the time is up, but not when the window is ended.
    window = Q(window_minutes__isnull=False, status__in=[Status.APPROVED, Status.EXPIRED])
    granted = Approval.objects.filter(Q(status=Status.USED) | window, pk=auth.approval_id or 0)
    approval = granted.defer("preview_json").first()
    if approval and approval.window_minutes:
        return windows.covers(approval, auth.level, affected)
    if approval and all(resource.label in approval.targets for resource in affected.resources):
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


def _create(request: Request, fingerprint: str, *, own_call: bool) -> Approval | None:
    """None if a concurrent repeat was first."""
    auth, affected = request.auth, request.affected
    if pending().filter(Approval.asked_by(auth.actor)).count() >= MAX_PENDING:
        raise Busy(f"{MAX_PENDING} calls of yours wait for approval already, which is the limit. Nothing was done.")
    approval = Approval(
        fingerprint=fingerprint,
        request_json=_request(request.arguments, affected),
        targets={resource.label: str(resource) for resource in affected.resources},
        projects=join_ids(affected.project_ids),
        reason=current_masker().text(auth.reason),
        outcome="",
        runs_when_approved=request.runs_when_approved and not own_call,
        window_minutes=request.window_minutes,
    )
    approval.auth = auth
    if not own_call:
        approval.previews = {"calls": [each.as_dict() for each in request.previews()]}
    approval.expire_time = timezone.now() + request.lifetime
    try:
        with transaction.atomic():
            approval.save()
            lines = [
                f"Targets: {', '.join(approval.targets.values())}",
                f"Reason given: {approval.reason or 'none'}",
                f"Decide: {request.base_url}{approval.get_absolute_url()}",
            ]
            if not own_call:
                title = f"{approval.actor_name} {request.title or f'asks to run {auth.action}'}"
                notify(title, "\n".join(lines), approval.project_ids)
    except IntegrityError:
        return None
    return approval


@transaction.atomic
def decide(decider: Principal, approval_id: int, *, approve: bool, note: str = "") -> Approval:
    approval, actor, note = _decidable(decider, approval_id), decider.actor, storable(note.strip())
    if approve and not may_approve(decider, approval.auth.actor, approval.project_ids):
        raise Forbidden("Under four_eyes, nobody approves their own request, or one from a token that they own.")
    if len(note) > MAX_NOTE:
        raise Failed(f"The note has {len(note)} characters, and may have {MAX_NOTE}. Nothing was decided.")
    now = timezone.now()
    lasts = timedelta(minutes=approval.window_minutes) if approve and approval.window_minutes else Approval.LIFETIME
    decided = (
        pending()
        .filter(pk=approval_id)
        .update(
            status=Status.APPROVED if approve else Status.DENIED,
            decided_by=actor.name,
            decided_at=now,
            expire_time=now + lasts,
            note=note,
        )
    )
    approval.refresh_from_db()
    if not decided:
        raise Failed(f"Approval {approval_id} is {approval.state}, not pending.")
    _record(actor, "approve" if approve else "deny", approval)
    return approval


@transaction.atomic
def revoke(decider: Principal, approval_id: int) -> Approval:
    """Ends an open access window, or takes back an approval that was not used yet."""
    approval = _decidable(decider, approval_id)
    if not _close(approval, [Status.APPROVED], Status.REVOKED):
        raise Failed(f"Approval {approval_id} is {approval.state}. Only an approved one can be revoked.")
    _record(decider.actor, "revoke", approval)
    return approval


@transaction.atomic
def cancel(actor: Actor, approval: Approval) -> bool:
    """Withdraws a request, or gives up an approval or a window. False if it was no longer open."""
    if was_open := _close(approval, Approval.OPEN, Status.CANCELLED):
        _record(actor, "withdraw", approval)
    return was_open


def _decidable(decider: Principal, approval_id: int) -> Approval:
    if not decider.scope.approves:
        raise Forbidden("Only a person who is an approver can decide on an approval.")
    approval = Approval.objects.filter(Approval.decidable_by(decider.scope), pk=approval_id).first()
    if approval is None:
        raise Failed(f"There is no approval {approval_id}.")
    return approval


def _close(approval: Approval, among: Sequence[str], status: Status) -> bool:
    now = timezone.now()
    still_open = Approval.objects.filter(pk=approval.pk, status__in=among, expire_time__gt=now)
    closed = still_open.update(status=status, expire_time=now)
    approval.refresh_from_db()
    return bool(closed)


def _record(actor: Actor, verb: str, approval: Approval) -> None:
    details = {"asked_by": approval.actor_name, "action": approval.auth_action}
    if approval.note and verb in ("approve", "deny"):
        details["note"] = approval.note
    record_change(actor, f"approval_{verb}", details, [approval], approval.targets)


def revoke_open(token_id: int) -> None:
    Approval.objects.filter(actor_kind=ActorKind.TOKEN, actor_id=token_id, status__in=Approval.OPEN).update(
        status=Status.REVOKED
    )


def decided(approval: Approval) -> Condition:
    def refresh() -> None:
        approval.refresh_from_db(fields=["status", "expire_time", "decided_by", "note"])

    def is_decided() -> bool:
        refresh()
        return approval.state != Approval.Status.PENDING

    return Condition(is_decided, [APPROVAL_STATUS.topic(approval.pk)], refresh, approval.expire_time)
