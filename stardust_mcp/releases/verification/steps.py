"""The verification steps of a job: where they go, and what came of them."""

from collections.abc import Sequence
from typing import Any

from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.releases.models import DeploySet, Job, Step
from stardust_mcp.releases.verification import policy
from stardust_mcp.releases.verification.findings import Verdict

Kind = Step.Kind


def add_to(deploy: DeploySet, installing: list[Step]) -> list[Step]:
    """One after the canary, and one after the last batch. They keep today's limits, which an approver may have read."""
    if (limits := policy.parse(deploy.verify)) is None:
        return installing

    def verifying(last: Step, after: str) -> Step:
        step = Step(kind=Kind.VERIFY, batch=last.batch, title=f"Verify for {limits.seconds} s after the {after}")
        step.spec = {"verify": deploy.verify, "after": after}
        return step

    canary, *others = installing
    return [canary, verifying(canary, "canary"), *others, *([verifying(others[-1], "last batch")] if others else [])]


def policy_of(step: Step) -> policy.Policy:
    limits = policy.parse(step.spec["verify"])
    assert limits is not None
    return limits


def announce(steps: Sequence[Step]) -> str:
    """For a dry run and an approver. Empty if the job verifies nothing."""
    verifying = [step for step in steps if step.kind == Kind.VERIFY]
    if not verifying:
        return ""
    limits = policy_of(verifying[0])
    when = "after the canary, and again after the last batch" if len(verifying) > 1 else "once it is installed"
    return f"It will be verified for {limits.seconds} s {when}. {current_masker().text(limits.describe())}"


def report(job: Job) -> dict[str, Any] | None:
    """The job's `verification`. Its verdict is that of the latest stage, and None until there is one."""
    if job.kind not in (Job.Kind.INSTALL, Job.Kind.ROLLOUT, Job.Kind.PIPELINE):
        return None
    results = list(job.steps.filter(kind=Kind.VERIFY).values_list("result", flat=True))
    if not results:
        return None
    begun = [result for result in results if result]
    verdict = begun[-1]["verdict"] if begun else None
    if begun and not results[-1] and verdict == Verdict.PASSED:  # the canary alone does not speak for the rest
        verdict = None
    if begun and verdict is None and not job.is_open:
        verdict = Verdict.INCONCLUSIVE.value
    return {"verdict": verdict, "stages": begun}
