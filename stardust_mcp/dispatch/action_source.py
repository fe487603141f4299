"""Actions that are rows in the database rather than classes in a file."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

from stardust_mcp.access.scope import Scope
from stardust_mcp.dispatch.action import BaseAction


class ActionSource(ABC):
    """Makes the actions named `MODULE_*`. It is asked at each use, so a change holds at once in every process."""

    module: ClassVar[str]

    @abstractmethod
    def usable_by(self, scope: Scope) -> Sequence[BaseAction[Any]]:
        """Those for which the scope has the level, by name."""

    @abstractmethod
    def find(self, scope: Scope, name: str) -> BaseAction[Any] | None:
        """None also for one that the scope may not know of."""
