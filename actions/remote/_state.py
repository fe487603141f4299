"""What remote_services and remote_docker share: the state is read before a change, so that it can be restored."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from actions.remote._tool import RemoteTool
from stardust_mcp.fleet.public import TimedOut, Unreachable, require_mutations
from stardust_mcp.sdk import (
    Call,
    Failed,
    Failure,
    InvalidParams,
    Node,
    Params,
    Preview,
    PreviewPart,
    Revert,
    SummaryResult,
)

LOOK_SECONDS = 10
_UNKNOWN = "unknown"
_REVERT_SECONDS = 120


class StateTool(RemoteTool):
    kind: ClassVar[str]  # also the parameter that names the thing
    settles_as: ClassVar[Mapping[str, str]]  # the node's words for a state, as running, stopped or paused
    _LEADS_TO: ClassVar = {"stop": "stopped", "pause": "paused"}
    _UNDOABLE: ClassVar = ("start", "stop", "pause", "unpause")

    @abstractmethod
    def read_state(self, access: Call | Revert, node: Node, name: str) -> str: ...

    @abstractmethod
    def control(self, revert: Revert, node: Node, operation: str, name: str, timeout: float) -> None: ...

    def wait_seconds(self, params: Params) -> float:
        return super().wait_seconds(params) + (2 * LOOK_SECONDS if self.spec.mutates(params) else 0)

    def repeats_after_revert(self, params: Params) -> bool:
        return params["operation"] in ("restart", "reload")

    def preview_change(self, call: Call) -> Preview | None:
        if not self.spec.mutates(call.params):
            return None
        node, operation, name = call.one(Node), call.params["operation"], call.params.get(self.kind)
        if not name:
            raise InvalidParams(f"Operation '{operation}' needs the parameter '{self.kind}'.", field=self.kind)
        before, after = self._look(call, node, name), self._LEADS_TO.get(operation, "running")
        text = f"{name} is {before} now, and will be {after}."
        if operation not in self._UNDOABLE:
            text += f" A {operation} has no undo of its own."
        summary = f"{operation.capitalize()} the {self.kind} {name} on {node}"
        return Preview(summary, [PreviewPart("State", text)], operation in self._UNDOABLE and before in self.settles_as)

    def run(self, call: Call) -> SummaryResult:
        operation, name = call.params["operation"], call.params.get(self.kind)
        if not (name and self.spec.mutates(call.params)):
            return super().run(call)
        node = call.one(Node)
        before = self._look(call, node, name)
        change = call.record_change(f"{operation.capitalize()} of the {self.kind} {name}", nodes=[node], kind=self.kind)
        result = super().run(call)
        try:
            after = self._look(call, node, name)
        except Failure:  # the change was made, and the caller must learn that
            after = _UNKNOWN
        undoable = operation in self._UNDOABLE and {before, after} <= self.settles_as.keys()
        diff = f" {name}: {before}" if before == after else f"-{name}: {before}\n+{name}: {after}"
        call.finish_change(
            change, diff=diff, undo={"name": name, "before": before, "after": after} if undoable else None
        )
        return result

    def check_revert(self, revert: Revert) -> str:
        node, (name, before, after) = _node_of(revert), (revert.undo[key] for key in ("name", "before", "after"))
        require_mutations(node.name, node.allow_mutations)
        now = self.read_state(revert, node, name)
        if self.settles_as.get(now) != self.settles_as[after]:
            raise Failed(f"The {self.kind} {name} on {node} has changed since: it was left {after}, and is {now} now.")
        steps = " and ".join(self._way_back(revert))
        return (
            f"{steps.capitalize()} {name}, which was {before} before."
            if steps
            else f"Nothing: {name} was {before} before."
        )

    def revert_change(self, revert: Revert) -> str:
        node, name = _node_of(revert), revert.undo["name"]
        for operation in self._way_back(revert):
            self.control(revert, node, operation, name, _REVERT_SECONDS)
        now, wanted = self.read_state(revert, node, name), self.settles_as[revert.undo["before"]]
        if self.settles_as.get(now) != wanted:
            raise Failed(f"{name} should be {wanted} again, but is {now}.")
        return f"{name} is {now}."

    def _way_back(self, revert: Revert) -> list[str]:
        now, wanted = (self.settles_as[revert.undo[key]] for key in ("after", "before"))
        if now == wanted:
            return []
        if wanted == "paused":
            return ["start", "pause"] if now == "stopped" else ["pause"]
        return ["stop" if wanted == "stopped" else "unpause" if now == "paused" else "start"]

    def _look(self, call: Call, node: Node, name: str) -> str:
        """A state that may not be read, or whose reading hangs, is no reason to refuse a change."""
        try:
            return self.read_state(call, node, name)
        except Unreachable:
            raise
        except (Failed, TimedOut):
            return _UNKNOWN


def _node_of(revert: Revert) -> Node:
    if revert.node is None:
        raise Failed("Its node was removed.")
    return revert.node
