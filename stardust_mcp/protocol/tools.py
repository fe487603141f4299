"""What a server offers to the protocol layer: its tools, and the results of calling them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from stardust_mcp.protocol.failures import Failure, InvalidParams
from stardust_mcp.protocol.resumable import Resumable


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    input_schema: Mapping[str, Any]
    read_only: bool
    destructive: bool = True


@dataclass(frozen=True)
class DataResult:
    """The platform's form of a result: the data as JSON."""

    data: dict[str, Any]
    is_error: bool = False


@dataclass(frozen=True)
class SummaryResult:
    """The form of the `remote_*` tools: one line for a reader, then the data."""

    ok: bool
    summary: str
    data: dict[str, Any] | None = None

    @classmethod
    def from_failure(cls, failure: Failure) -> "SummaryResult":
        """These tools answer a refusal with a result, in every revision."""
        return cls(False, failure.message, {"error": {**failure.details, "code": failure.code, "kind": failure.kind}})


class UnknownTool(InvalidParams):
    """A JSON-RPC error in every revision."""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: object
    client_name: str = ""  # only revisions without a handshake name the client in each request


class ToolHost(Protocol):
    @property
    def instructions(self) -> str: ...

    def tools(self) -> Sequence[Tool]: ...

    def call(self, call: ToolCall) -> DataResult | SummaryResult | Resumable[DataResult | SummaryResult]:
        """A Failure that this raises is rendered as the client's revision wants it."""

    def greet(self, client_name: str) -> None:
        """A client sent `initialize`."""

    def reject(self, call: ToolCall, reason: str) -> None:
        """The protocol layer refused this call, so `call` will not see it."""
