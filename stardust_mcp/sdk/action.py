from stardust_mcp.changes.models import Change
from stardust_mcp.changes.statuses import end_with_call
from stardust_mcp.core.outages import best_effort
from stardust_mcp.dispatch.action import BaseAction, Escalate, Need, Result
from stardust_mcp.protocol.tools import SummaryResult
from stardust_mcp.sdk.call import Call, Revert

__all__ = ["Action", "Escalate", "Need", "Result"]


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

    def perform(self, call: Call) -> Result:
        call.longest_wait, status = self.wait_seconds(call.params), Change.Status.FAILED
        try:
            result = self.run(call)
        except Escalate:  # nothing was done, and the call is run anew
            Change.objects.filter(pk__in=[change.pk for change in call.changes]).delete()
            raise
        else:
            if _went_well(result):
                status = Change.Status.SUCCEEDED
            return result
        finally:
            cut_short = status == Change.Status.FAILED and call.cancelled.is_set()
            with best_effort():  # or the worker settles them
                end_with_call(call.changes, Change.Status.INTERRUPTED if cut_short else status)


def _went_well(result: Result) -> bool:
    return result.ok if isinstance(result, SummaryResult) else isinstance(result, dict) or not result.is_error
