"""How a domain says which job undoes one of its changes."""

import threading
from abc import ABC, abstractmethod

from stardust_mcp.access.context import AffectedResources
from stardust_mcp.changes.models import Change
from stardust_mcp.jobs.previews import JobPreview


class Reverter(ABC):
    def __init__(self, change: Change) -> None:
        self.change = change

    def affected(self) -> AffectedResources:
        """What reverting acts on, from the database alone. It is authorized before `preview` is called."""
        app, nodes = self.change.app, list(self.change.nodes.all())
        return AffectedResources([app], nodes) if app else AffectedResources(nodes)

    @abstractmethod
    def preview(self, cancelled: threading.Event) -> JobPreview:
        """It may ask nodes. If the thing has changed since, it raises a Failure that says how.

        The preview's `draft_change` names this change as the one that it `reverts`.
        """


_reverters: dict[str, type[Reverter]] = {}


def register(reverter: type[Reverter], name: str) -> None:
    """Call it from an AppConfig's `ready`. A change names its reverter."""
    _reverters[name] = reverter


def reverter_for(change: Change) -> Reverter:
    return _reverters[change.reverter](change)
