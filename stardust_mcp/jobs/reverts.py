"""How a domain says which job undoes one of its changes."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from stardust_mcp.access.context import AffectedResources, AuthContext
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.recording import ChangeDraft
from stardust_mcp.core.previews import Preview
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.protocol.failures import Failed


class Reverter(ABC):
    def __init__(self, change: Change) -> None:
        self.change = change

    def affected(self) -> AffectedResources:
        """What reverting acts on, from the database alone. It is authorized before `preview` is called."""
        app, nodes = self.change.app, list(self.change.nodes.all())
        return AffectedResources([app], nodes) if app else AffectedResources(nodes)

    def check_caller(self, auth: AuthContext) -> None:  # noqa: B027
        """Raises Forbidden if the domain has rules of its own against this caller. A plan's way back skips it."""

    @abstractmethod
    def preview(self, cancelled: threading.Event) -> JobPreview:
        """It may ask nodes. If the thing has changed since, it raises a Failure that says how.

        The preview's `draft_change` names this change as the one that it `reverts`.
        """


@dataclass(frozen=True, kw_only=True)
class RevertPreview(JobPreview):
    """For a reverter that knows all there is to show by the time it has checked the thing."""

    reverts: Change
    shown: Preview
    bound_to: dict[str, Any] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)  # further fields of the revert's own Change
    node_changes: Sequence[NodeChange] = ()

    @property
    def resolved(self) -> dict[str, Any]:
        return self.bound_to

    @property
    def fingerprint(self) -> str:
        return f"revert-{self.reverts.pk}"

    def show(self) -> Preview:
        return self.shown

    def draft_change(self) -> ChangeDraft:
        summary = f"Revert of change {self.reverts.pk}: {self.shown.summary}"
        fields = {"kind": "revert", "summary": summary, "app": self.reverts.app, "reverts": self.reverts}
        return ChangeDraft(Change(**fields | self.record), self.node_changes)


_reverters: dict[str, type[Reverter]] = {}


def register(reverter: type[Reverter], name: str) -> None:
    """Call it from an AppConfig's `ready`. A change names its reverter."""
    _reverters[name] = reverter


def reverter_for(change: Change) -> Reverter:
    """Raises a Failure that says why, unless the record allows a revert."""
    if reason := change.why_not_revertible:
        raise Failed(reason)
    if change.reverter not in _reverters:
        raise Failed(f"{change} cannot be undone: this server no longer has the reverter {change.reverter!r}.")
    return _reverters[change.reverter](change)


def preview_revert(change: Change, cancelled: threading.Event) -> JobPreview:
    """The job that undoes the change, or a Failure that says why there is none. It may ask nodes.

    The queue looks at the record again under its lock, so of two reverts at once only one is accepted.
    """
    return reverter_for(change).preview(cancelled)
