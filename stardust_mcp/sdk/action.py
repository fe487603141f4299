from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from stardust_mcp.changes.models import Change
from stardust_mcp.changes.statuses import end_with_call
from stardust_mcp.core.outages import best_effort
from stardust_mcp.dispatch.action import BaseAction, Escalate, Need, Result, Wait
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.sdk.call import Call, Revert

__all__ = ["Action", "Escalate", "Need", "Result", "Wait"]

R = TypeVar("R", bound=Result | Wait)


class Action(BaseAction[Call]):
    """Subclass this in a file under `actions/<module>/`. The docstring is the description that agents read."""

    call_class = Call

    def check_revert(self, revert: Revert) -> str | None:
        """Raises Failed, saying how, if the thing has changed since. Otherwise it may say what a revert would do.

        It only reads. It is called for a dry run and an approval, and again just before `revert_change`.
        """
        return None

    def revert_change(self, revert: Revert) -> str | None:
        """Undoes, on one node, a change that this action recorded with `undo`. It may return a message."""
        raise NotImplementedError

    def perform(self, call: Call) -> Result | Wait:
        call.longest_wait = self.wait_seconds(call.params)
        result = _ending_changes(call, lambda: self.run(call))
        if isinstance(result, Wait):
            return replace(result, then=partial(_ending_changes, call, result.then))
        return result


def _ending_changes(call: Call, work: Callable[[], R]) -> R:
    """Gives the changes that the call has recorded its own outcome, once it has one."""
    try:
        result = work()
    except Escalate:  # nothing was done, and the call is run anew
        Change.objects.filter(pk__in=[change.pk for change in call.changes]).delete()
        raise
    except BaseException:
        _end_changes(call, succeeded=False)
        raise
    if not isinstance(result, Wait):
        _end_changes(call, succeeded=_went_well(result))
    return result


def _end_changes(call: Call, *, succeeded: bool) -> None:
    if call.changes:
        failed = Change.Status.INTERRUPTED if call.cancelled.is_set() else Change.Status.FAILED
        with best_effort():  # or the worker settles them
            end_with_call(call.changes, Change.Status.SUCCEEDED if succeeded else failed)


def _went_well(result: Result) -> bool:
    return result.ok if isinstance(result, SummaryResult) else isinstance(result, dict) or not result.is_error
