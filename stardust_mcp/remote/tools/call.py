"""What a tool is given to work with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.remote.state import TargetState
from stardust_mcp.remote.target import Target
from stardust_mcp.remote.tools.specs import ToolSpec

if TYPE_CHECKING:
    from stardust_mcp.remote.connector import Connector


class Fleet(Protocol):
    """The targets that a caller may see, and what is known of them."""

    @property
    def config_errors(self) -> Sequence[str]: ...

    @property
    def state_file(self) -> str | None: ...

    @property
    def panel_url(self) -> str | None: ...

    def targets(self) -> Sequence[Target]: ...

    def states(self, targets: Sequence[Target], *, refresh: bool) -> Sequence[TargetState]:
        """With `refresh`, probe them and wait."""


@dataclass(frozen=True, kw_only=True)
class Call:
    spec: ToolSpec
    arguments: Mapping[str, Any]
    fleet: Fleet
    connector: "Connector"
    named: Target | None
    timeout: float
    confined: bool

    @property
    def target(self) -> Target:
        assert self.named, "only for tools that need a target"
        return self.named

    @property
    def operation(self) -> str:
        return str(self.arguments["operation"])

    def need(self, name: str) -> Any:
        """A parameter that the schema leaves optional because only some operations need it."""
        if self.arguments.get(name, "") == "":
            raise InvalidParams(f"Operation '{self.operation}' needs the parameter '{name}'.", field=name)
        return self.arguments[name]
