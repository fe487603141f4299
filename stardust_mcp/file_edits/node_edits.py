"""What happens to the file on one node, in the form in which a step and the record of a change keep it."""

import base64
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any

from stardust_mcp.changes.models import NodeChange
from stardust_mcp.changes.reading import names_of
from stardust_mcp.core.previews import PreviewPart
from stardust_mcp.fleet.models import Node

MAX_FILE_BYTES = 1 << 20
REVERTER = "file"

_CONTENTS = ("before", "after")


@dataclass(frozen=True, repr=False, kw_only=True)  # no repr: a file may hold secrets
class NodeEdit:
    path: str  # with links resolved
    before: bytes | None  # None stands for no file
    after: bytes | None
    diff: str
    reverse_diff: str
    mode_before: str = ""  # both empty if the mode stays
    mode_after: str = ""
    writes_values: bool = False  # it brings a masked value of the caller's own
    changes_values: bool = False  # it writes, drops, copies or reorders one, and so does its inverse
    root: str = ""  # the writable path that holds it, with that path's commands
    validate: str = ""
    reload: str = ""

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "NodeEdit":
        contents: dict[str, Any] = {
            key: None if stored[key] is None else base64.b64decode(stored[key]) for key in _CONTENTS
        }
        return cls(**stored | contents)

    def dump(self) -> dict[str, Any]:
        """It holds the file in clear, so it belongs in an encrypted field."""
        values = asdict(self)
        return values | {
            key: None if values[key] is None else base64.b64encode(values[key]).decode() for key in _CONTENTS
        }

    def inverse(self) -> "NodeEdit":
        return replace(
            self,
            before=self.after,
            after=self.before,
            diff=self.reverse_diff,
            reverse_diff=self.diff,
            mode_before=self.mode_after,
            mode_after=self.mode_before,
            writes_values=False,
        )

    def record_for(self, node: Node) -> NodeChange:
        share = NodeChange(node=node, diff=self.diff)
        share.undo = self.dump()
        return share


def preview_parts(edits: dict[Node, NodeEdit]) -> list[PreviewPart]:
    """The diffs, and then the commands that follow the write. Nodes that are alike share a part."""
    diffs, commands = defaultdict(list), defaultdict(list)
    for node, edit in edits.items():
        diffs[edit.diff].append(node)
        commands["\n".join(filter(None, [edit.validate, edit.reload]))].append(node)
    return [
        *(PreviewPart(f"On {names_of(nodes)}", diff, "diff") for diff, nodes in diffs.items()),
        *(PreviewPart(f"Then, on {names_of(nodes)}", text, "script") for text, nodes in commands.items() if text),
    ]
