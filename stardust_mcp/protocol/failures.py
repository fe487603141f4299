"""The ways in which a tool call can fail. Each has the code and `kind` that clients see."""

from typing import Any, ClassVar


class Failure(Exception):
    """A call that was refused or could not be done. The message is written for the caller."""

    code: ClassVar[int] = -32000
    kind: ClassVar[str] = "failed"

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.details = details


class Failed(Failure):
    """The action could not do its job."""


class Busy(Failure):
    """A limit on concurrent work was reached; nothing was started."""

    kind = "busy"


class NotFound(Failure):
    code = -32601
    kind = "not_found"


class InvalidParams(Failure):
    code = -32602
    kind = "invalid_params"


class Forbidden(Failure):
    code = -32003
    kind = "forbidden"


class ApprovalRequired(Forbidden):
    kind = "approval_required"


class TimedOut(Failure):
    code = -32002
    kind = "timeout"
