"""What a running step works with: its node, its log, and the lease under which it may write."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, ParamSpec

from django.db import transaction
from django.db.models import TextField, Value
from django.db.models.functions import Concat

from stardust_mcp.core.outages import best_effort, retrying
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.connector import Completed
from stardust_mcp.remote.output import cut
from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Target

BUILD_LOG_BYTES = 256 * 1024
STEP_LOG_BYTES = 16 * 1024
_CUT = "[earlier lines were cut]\n"

P = ParamSpec("P")


class LeaseLost(Exception):
    """Another worker has the job by now, or the job was deleted."""


class NothingToDo(Exception):
    """The step is skipped, for the reason given."""


def under_lease(job: Job, write: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> None:
    """Calls `write` in a transaction during which this worker holds the job's lease, or raises LeaseLost.

    During an outage the job pauses here, and `write` is repeated as `retrying` says.
    """

    @transaction.atomic
    def attempt(*args: P.args, **kwargs: P.kwargs) -> None:
        if not job.while_held().select_for_update(no_key=True).exists():
            raise LeaseLost
        write(*args, **kwargs)

    retrying(attempt, *args, **kwargs)


class StepContext:
    def __init__(self, job: Job, step: Step, cancelled: threading.Event) -> None:
        self.job, self.step, self.cancelled = job, step, cancelled
        self.connector = new_connector(cancelled)
        self._log_bytes = BUILD_LOG_BYTES if step.kind == Step.Kind.BUILD else STEP_LOG_BYTES

    @cached_property
    def target(self) -> Target:
        if self.step.node is None:
            raise Failed("Its node was removed.")
        return target_of(self.step.node)

    def save(self, **changes: Any) -> None:
        under_lease(self.job, Step.objects.filter(pk=self.step.pk).update, **changes)
        vars(self.step).update(changes)
        release_connection()

    def log(self, text: str) -> None:
        self.save(log=self._appended(self.connector.redact(text)))

    def warn(self, text: str) -> None:
        """For what the job's own message must say even if it succeeds."""
        line = " ".join(self.connector.redact(text).split())
        without = self.job.while_held().exclude(warnings__contains=f"{line}\n")
        under_lease(self.job, without.update, warnings=Concat("warnings", Value(f"{line}\n"), output_field=TextField()))

    def run(self, script: Script, description: str, *, timeout: float = 120, **options: Any) -> Completed:
        """Logs what the script prints, as it goes. Raises a Failure unless it succeeds."""
        self.log(f"> {description}")
        if "stdout" not in options:
            script = join(sh("exec 2>&1"), script)  # one stream keeps the order of the lines
        done = self.connector.run(
            self.target,
            script,
            timeout=timeout,
            max_bytes=self._log_bytes,
            keep="tail",
            on_progress=self.log_progress,
            **options,
        )
        if printed := done.stdout.text + done.stderr.text:
            self.save(log=self._appended(printed))
        return done.check(f"{description} on {self.target.name}")

    def log_progress(self, so_far: Completed) -> None:
        with best_effort():  # the whole output is stored at the end anyway
            ours = Step.objects.filter(pk=self.step.pk, job__lease_holder=self.job.lease_holder)
            ours.update(log=self._appended(so_far.stdout.text + so_far.stderr.text))
        release_connection()

    def _appended(self, masked: str) -> str:
        whole = self.step.log + masked.removesuffix("\n") + "\n"
        kept = cut(whole, self._log_bytes, "tail")
        return kept if kept == whole else _CUT + kept
