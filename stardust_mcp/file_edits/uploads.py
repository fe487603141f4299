"""An upload as a change: its diff beforehand, its record afterwards, and what is needed to revert it."""

from dataclasses import dataclass

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.scope import Level
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.recording import ChangeDraft, record
from stardust_mcp.core.outages import best_effort
from stardust_mcp.core.previews import Preview, PreviewPart
from stardust_mcp.core.secret_values import current_masker, last_masker
from stardust_mcp.file_edits import diffs
from stardust_mcp.file_edits.node_edits import MAX_FILE_BYTES, REVERTER, NodeEdit
from stardust_mcp.file_edits.reading import READ_SECONDS, keyed_digest
from stardust_mcp.fleet.models import Node
from stardust_mcp.protocol.failures import Failure
from stardust_mcp.remote.connector import Connector, Unreachable
from stardust_mcp.remote.rewriting import Snapshot, snapshot
from stardust_mcp.remote.target import Target


@dataclass(frozen=True, repr=False)
class Upload:
    node: Node
    path: str
    content: bytes
    mode: str
    replaces: Snapshot | Failure  # or why the file that is there could not be read

    @classmethod
    def prepare(
        cls, connector: Connector, node: Node, target: Target, path: str, content: bytes, mode: str = ""
    ) -> "Upload":
        """Reads the file that it would replace."""
        try:
            found = snapshot(
                connector,
                target,
                path,
                roots=target.readable_paths,
                confined=False,
                max_bytes=MAX_FILE_BYTES,
                timeout=READ_SECONDS,
            )
        except Failure as failure:
            return cls(node, path, content, mode, failure)
        return cls(node, path, content, mode, found)

    def require_reachable(self) -> None:
        """Saves the upload a second wait for a node that is down."""
        if isinstance(self.replaces, Unreachable):
            raise self.replaces

    @property
    def resolved(self) -> dict[str, str]:
        found = self.replaces
        return {"file": keyed_digest(found.path, found.content)[:32] if isinstance(found, Snapshot) else "not read"}

    def show(self) -> Preview:
        edit, masker = self._as_edit(), current_masker()
        parts = (
            [PreviewPart(f"On {self.node.name}", edit.diff or "It has this content already.", "diff")] if edit else []
        )
        if not edit:
            parts.append(PreviewPart("There is no diff", masker.text(self._why_no_diff)))
        if not edit and len(self.content) <= MAX_FILE_BYTES:
            whole = diffs.of_contents(self.path, None, self.content, masker, values=False)
            parts.append(PreviewPart("The new content", whole, "diff"))
        return Preview(masker.text(f"{self._summary} on {self.node.name}"), parts, revertible=edit is not None)

    def record(self, auth: AuthContext) -> Change | None:
        """Call it once the upload has succeeded. None if the database fails, which does not make the upload fail."""
        edit, masker = self._as_edit(), last_masker()
        readable = isinstance(self.replaces, Snapshot) and self.replaces.root is not None
        change = Change(kind="upload", summary=self._summary, diff_level=Level.READ if readable else Level.SHELL)
        if edit:
            change.reverter, change.undo = REVERTER, {"path": masker.text(self.path)}
            share = edit.record_for(self.node)
        else:
            share = NodeChange(node=self.node, diff=masker.text(f"There is no diff. {self._why_no_diff}"))
        with best_effort():
            return record(auth, ChangeDraft(change, [share]))

    @property
    def _summary(self) -> str:
        return f"Upload {len(self.content)} bytes to {self.path}" + (f" with mode {self.mode}" if self.mode else "")

    @property
    def _why_no_diff(self) -> str:
        too_large = f"The upload is larger than the limit of {MAX_FILE_BYTES} bytes."
        return self.replaces.message if isinstance(self.replaces, Failure) else too_large

    def _as_edit(self) -> NodeEdit | None:
        found, masker = self.replaces, last_masker()
        if isinstance(found, Failure) or len(self.content) > MAX_FILE_BYTES:
            return None
        return NodeEdit(
            path=found.path,
            before=found.content,
            after=self.content,
            diff=diffs.of_contents(self.path, found.content, self.content, masker, values=True),
            reverse_diff=diffs.of_contents(self.path, self.content, found.content, masker, values=True),
            mode_before=found.mode if self.mode else "",
            mode_after=self.mode,
        )
