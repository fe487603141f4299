from stardust_mcp.dispatch.action import BaseAction, Escalate, Need, Result
from stardust_mcp.sdk.call import Call

__all__ = ["Action", "Escalate", "Need", "Result"]


class Action(BaseAction[Call]):
    """Subclass this in a file under `actions/<module>/`. The docstring is the description that agents read."""

    call_class = Call
