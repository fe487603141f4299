"""What an action is handed, with the means to run scripts on nodes."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.conf import settings

from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import App
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.recording import ChangeDraft, deadline_after, masked_code, record
from stardust_mcp.core.masking import Masker
from stardust_mcp.core.outages import best_effort
from stardust_mcp.core.secret_values import current_masker, last_masker
from stardust_mcp.core.text import storable
from stardust_mcp.core.waiting import release_connection
from stardust_mcp.dispatch.call import BaseCall, Params
from stardust_mcp.dispatch.work import Work
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.targets import new_connector, new_log_connector, target_of
from stardust_mcp.remote.connector import Completed, Connector
from stardust_mcp.remote.shell import Script
from stardust_mcp.remote.target import Target

__all__ = ["ACTION_REVERTER", "Call", "Params", "Revert"]

ACTION_REVERTER = "action"


class NodeAccess:
    cancelled: threading.Event

    @property
    def _masker(self) -> Masker:
        return current_masker()

    @cached_property
    def connector(self) -> Connector:
        """Masks what nodes print, and kills what still runs at the deadline."""
        return new_connector(self.cancelled, self._masker)

    @cached_property
    def log_connector(self) -> Connector:
        """For output that the node has filtered line by line."""
        return new_log_connector(self.cancelled)

    def target(self, node: Node) -> Target:
        """The node as `stardust_mcp.remote` takes it. Hands the database connection back, since a wait follows."""
        target = target_of(node)
        release_connection()
        return target

    def run(self, node: Node, script: Script, *, timeout: float = 25) -> Completed:
        return self.connector.run(self.target(node), script, timeout=timeout, max_bytes=settings.STARDUST_OUTPUT_BYTES)


@dataclass
class Call(BaseCall, NodeAccess):
    changes: list[Change] = field(default_factory=list)  # what it has recorded
    longest_wait: float = 0  # the action's `wait_seconds`

    @property
    def _masker(self) -> Masker:
        return last_masker()  # the call's row of the audit has just brought it up to date

    def record_change(
        self,
        summary: str,
        *,
        nodes: Sequence[Node] = (),
        app: App | None = None,
        diff: str = "",
        undo: Mapping[str, Any] | None = None,
        kind: str = "action",
        diff_level: Level = Level.READ,
        commands: Sequence[Work] = (),
    ) -> Change:
        """Call it before acting. The change is `running` until `finish_change`, the end of `commands`, or of `run`.

        With `undo`, it can be reverted: the action's `revert_change` gets that.
        """
        if not (nodes or app):
            raise ValueError("A change needs `nodes` or an `app`, which decide who may see and revert it.")
        change = Change(kind=kind, summary=summary, status=Change.Status.RUNNING, app=app, diff_level=diff_level)
        change.deadline = deadline_after(self.longest_wait)
        change.commands = [commands[0]._meta.label, [each.pk for each in commands]] if commands else None
        _describe(change, diff, undo)
        draft = ChangeDraft(change, [NodeChange(node=each) for each in dict.fromkeys(nodes)])
        self.changes.append(record(self.auth, draft, self._masker))
        return change

    def finish_change(
        self, change: Change, *, succeeded: bool = True, diff: str = "", undo: Mapping[str, Any] | None = None
    ) -> None:
        """For a change that ends apart from the call, or whose `diff` or `undo` is known only afterwards."""
        change.status = Change.Status.SUCCEEDED if succeeded else Change.Status.FAILED
        _describe(change, diff, undo)
        with best_effort():  # the caller must still learn what was done
            change.save(update_fields=["status", "diff", "reverter", "undo_json"])


@dataclass
class Revert(NodeAccess):
    """What `check_revert` and `revert_change` are handed, once for each node of the change."""

    undo: dict[str, Any]
    node: Node | None  # None for a change that names only an app
    app: App | None
    cancelled: threading.Event


def _describe(change: Change, diff: str, undo: Mapping[str, Any] | None) -> None:
    if diff:
        change.diff = masked_code(diff) if change.kind == Change.COMMAND else storable(last_masker().text(diff))
    if undo is not None:
        change.reverter, change.undo = ACTION_REVERTER, dict(undo)
