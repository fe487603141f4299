"""From an agent's list of steps to a plan that waits for a person, or for its turn."""

import hashlib
import hmac
import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils.crypto import salted_hmac

from stardust_mcp.access import approvals, principal
from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.access.resource import Resource
from stardust_mcp.access.scope import Level
from stardust_mcp.core.crypto import digest_key
from stardust_mcp.core.id_sets import join_ids
from stardust_mcp.core.masking import MASK
from stardust_mcp.core.previews import PreviewPart
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import storable
from stardust_mcp.dispatch import holding, registry
from stardust_mcp.dispatch.call import EarlierStep
from stardust_mcp.dispatch.caller import AuthorizedCall, Caller
from stardust_mcp.dispatch.dispatcher import check
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.models import Job
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.plans import admission, expectations
from stardust_mcp.plans.models import Plan
from stardust_mcp.plans.steps import PlannedStep, basis_of, locks_of, recorder_for
from stardust_mcp.protocol.failures import Failure, InvalidParams, TimedOut

MAX_STEPS = 20
MAX_BYTES = 2 * 1024 * 1024
DECISION_TIME = timedelta(days=1)

_REPEATED = PreviewPart("On the way back", "It is run again, once the earlier steps are reverted.")


@dataclass(frozen=True)
class Submission:
    auth: AuthContext
    title: str
    steps: Sequence[Mapping[str, Any]]  # as given: action, params and expect
    on_failure: str
    base_url: str
    cancelled: threading.Event

    @property
    def fingerprint(self) -> str:
        request = [self.auth.actor.kind, self.auth.actor.id, self.title, self.steps, self.on_failure]
        return hmac.new(
            digest_key().derive("plan"), json.dumps(request, sort_keys=True).encode(), hashlib.sha256
        ).hexdigest()


@dataclass(frozen=True)
class PlanPreview(JobPreview):
    submission: Submission
    planned: Sequence[PlannedStep]
    resources: Sequence[Resource]

    @property
    def resolved(self) -> dict[str, Any]:
        return {str(step): step.basis for step in self.planned}

    @property
    def fingerprint(self) -> str:
        return self.submission.fingerprint

    @property
    def affected(self) -> AffectedResources:
        return AffectedResources(touched=self.resources, resolved=self.resolved)

    @property
    def needs_approval(self) -> bool:
        return any(step.needs_approval for step in self.planned)


def unfinished(submission: Submission) -> Plan | None:
    """The same plan, submitted before."""
    admission.settle(Plan.objects.filter(fingerprint=submission.fingerprint))
    return Plan.objects.filter(fingerprint=submission.fingerprint, status__in=Job.OPEN, cancelled_by="").last()


def authorize(submission: Submission) -> None:
    """Refuses a bad step, by its number, before any node is asked."""
    if len(json.dumps(submission.steps)) > MAX_BYTES:
        raise InvalidParams(f"The steps are larger than {MAX_BYTES} bytes, which is the limit.", field="steps")
    _check_each(submission, lambda *_: None)


def preview(submission: Submission) -> PlanPreview:
    planned: list[PlannedStep] = []
    resources: list[Resource] = []

    def plan_step(number: int, authorized: AuthorizedCall, expect: dict[str, Any] | None) -> None:
        action, call = authorized.action, authorized.call
        call.cancelled = submission.cancelled
        holding.resolve_further(authorized)
        repeats, shown = action.repeats_after_revert(call.params), holding.preview(authorized)
        if submission.cancelled.is_set():
            raise TimedOut("The time for previews was up.")
        step = PlannedStep(
            number,
            action.name,
            call.params,
            expect,
            call.auth.level,
            authorized.needs_approval,
            repeats,
            locks_of(authorized),
            basis_of(authorized),
            replace(shown, parts=[*shown.parts, _REPEATED], revertible=True) if repeats else shown,
        )
        planned.append(step)
        resources.extend(call.affected.resources)

    _check_each(submission, plan_step)
    job = Plan(
        kind=Job.Kind.PLAN,
        title=storable(" ".join(current_masker().text(submission.title).split()))[:200],
        locks=sorted({key for step in planned for key in step.locks}),
        projects=join_ids(AffectedResources(resources).project_ids),
    )
    job.spec = {"on_failure": submission.on_failure, "reason": submission.auth.reason}
    return PlanPreview(job, [step.as_step() for step in planned], submission, planned, list(dict.fromkeys(resources)))


@transaction.atomic
def submit(previewed: PlanPreview) -> tuple[Plan, bool]:
    """The plan, and whether it is new."""
    submission, auth = previewed.submission, previewed.submission.auth
    queue.lock_queue()
    if same := unfinished(submission):
        return same, False
    if previewed.needs_approval:
        auth = replace(auth, approval_id=approvals.ask(principal.load(auth.actor), _request(previewed)).pk)
        if same := Plan.objects.filter(auth_approval=auth.approval_id, status__in=Job.OPEN, cancelled_by="").last():
            return same, False  # in other words, such as an id for a name
    job = queue.enqueue(auth, previewed, previewed.fingerprint, held=previewed.needs_approval)
    plan = Plan.objects.filter(pk=job.pk)
    admission.settle(plan)  # whoever may approve it has done so by submitting it
    return plan.get(), True


def conceal(steps: object) -> object:
    """Each step's parameters as the audit would keep them for a call of its own."""
    if not isinstance(steps, list):
        return MASK

    def conceal_step(step: object) -> object:
        if not isinstance(step, dict) or _name_of(step) == "plan_submit":
            return MASK
        action, params = registry.actions.get(_name_of(step)), step.get("params", {})
        # Any other loses all its values, so that the row does not tell whether a runbook of that name exists.
        shown = action.conceal(params) if action else dict.fromkeys(params, MASK) if isinstance(params, dict) else MASK
        return {"action": _name_of(step), "params": shown, "expect": step.get("expect")}

    return list(map(conceal_step, steps[:MAX_STEPS]))


def _for_approver(step: PlannedStep) -> dict[str, Any]:
    """A keyed digest stands for each secret value, so that the approval is still bound to it."""
    secret = step.basis.get("secret_params", ())
    digests = {
        name: salted_hmac("plan secret", repr(step.params.get(name)), digest_key().secret, algorithm="sha256")
        for name in secret
    }
    return {
        name: f"{MASK} {digests[name].hexdigest()[:16]}" if name in secret else each
        for name, each in step.params.items()
    }


def _request(previewed: PlanPreview) -> approvals.Request:
    submission, planned = previewed.submission, previewed.planned
    steps = [{"action": step.action, "params": _for_approver(step), "expect": step.expect} for step in planned]
    return approvals.Request(
        replace(submission.auth, level=max(Level.OPERATE, *(step.level for step in planned))),
        {"title": previewed.job.title, "steps": steps, "on_failure": submission.on_failure},
        previewed.affected,
        submission.base_url,
        previews=lambda: [step.preview for step in planned],
        title=f"asks to run a plan: {previewed.job.title}",
        lifetime=DECISION_TIME,
    )


def _check_each(submission: Submission, then: Callable[[int, AuthorizedCall, dict[str, Any] | None], None]) -> None:
    actor = submission.auth.actor
    caller, earlier = Caller(principal.load(actor), submission.base_url), list[EarlierStep]()

    def check_step(number: int, given: Mapping[str, Any]) -> EarlierStep:
        if _name_of(given) == submission.auth.action:
            raise InvalidParams("A plan cannot contain a plan. List its steps in this one.")
        expect = expectations.accept(given["expect"]) if given.get("expect") else None

        def accept(authorized: AuthorizedCall) -> EarlierStep:
            then(number, authorized, expect)
            return EarlierStep(number, authorized.action.name, authorized.call.params, None)

        following = replace(caller, earlier_steps=tuple(earlier))
        return check(following, given["action"], given.get("params"), recorder_for(actor), accept)

    for number, given in enumerate(submission.steps, 1):
        with _naming_the_step(number, given):
            earlier.append(check_step(number, given))


@contextmanager
def _naming_the_step(number: int, given: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        message = f"Step {number} ({_name_of(given)}): {failure.message} The plan was not submitted."
        raise type(failure)(message, **failure.details | {"step": number}) from None


def _name_of(step: Mapping[str, Any]) -> str:
    return str(step.get("action")).strip().lower()
