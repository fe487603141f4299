"""Undoing an edit or an upload, as long as the file is still what that left."""

import re
import threading
from dataclasses import replace
from typing import Any

from stardust_mcp.access.scope import Level
from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import head_and_tail
from stardust_mcp.file_edits import diffs
from stardust_mcp.file_edits.concurrency import file_lock, job_at_work_since, queue_mark
from stardust_mcp.file_edits.masked_text import MaskedText, decode, is_binary
from stardust_mcp.file_edits.node_edits import REVERTER, NodeEdit
from stardust_mcp.file_edits.previews import FilePreview, not_writable
from stardust_mcp.file_edits.reading import keyed_digest, read_files, refusal, rule_of
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.targets import new_connector
from stardust_mcp.jobs.reverts import Reverter
from stardust_mcp.protocol.failures import Failed, Failure, Forbidden
from stardust_mcp.remote.gates import require_mutations
from stardust_mcp.remote.rewriting import OutsideRoots, Snapshot

_DIFF_CHARACTERS = 2000
_USES_FILE = re.compile(r"\$\{?FILE\b")
_UNDONE = (Change.Status.FAILED, Change.Status.ROLLED_BACK, Change.Status.CANCELLED, Change.Status.INTERRUPTED)


class FileReverter(Reverter):
    def preview(self, cancelled: threading.Event) -> FilePreview:
        change, mark = self.change, queue_mark()
        done = {share.node: NodeEdit.load(share.undo) for share in change.node_changes.select_related("node")}
        if not done:
            raise Failed(f"The nodes of change {change.pk} have been removed.")
        for node in done:
            require_mutations(node.name, node.allow_mutations)
        paths = {node: edit.path for node, edit in done.items()}
        try:
            found = read_files(new_connector(cancelled), paths, confined=change.auth.level < Level.SHELL)
        except OutsideRoots:
            raise Forbidden("The file is no longer inside the writable_paths of all of its nodes.") from None
        failures = {node: why for node, file in found.items() if (why := self._obstacle(node, done[node], file, mark))}
        if failures:
            raise refusal(failures)
        edits = {node: _undoing(node, done[node], file) for node, file in found.items()}
        return FilePreview.of(edits, change.undo["path"], keyed_digest(f"revert {change.pk}"), mark, reverts=change)

    def _obstacle(self, node: Node, edit: NodeEdit, file: Snapshot, mark: dict[str, Any]) -> Failure | None:
        since = f"The file has changed since change {self.change.pk}"
        if file.path != edit.path:
            return Failed(f"{since}: a link now leads elsewhere.")
        later = None
        if _has_masked_values(edit.after):
            if other := job_at_work_since(mark, file_lock(node, edit.path)):
                return Failed(f"{since}: job {other} is working on it. Repeat the call once that has ended.")
            later = self._later_change_of_values(node, edit.path)
        if file.content == edit.after and not later:
            return None if file.writable else not_writable(file)
        if file.content is None:
            return Failed(f"{since}: it was removed.")
        how = diffs.of_contents(self.change.undo["path"], edit.after, file.content, current_masker(), values=False)
        if later:
            return Failed(f"{since}. Revert change {later.pk} first.\n{head_and_tail(how, _DIFF_CHARACTERS)}".strip())
        return Failed(f"{since}.\n{head_and_tail(how, _DIFF_CHARACTERS) or 'Only masked values differ.'}")

    def _later_change_of_values(self, node: Node, path: str) -> Change | None:
        """The last that stands. It counts even if the file reads as before, or a revert would confirm a guess.

        Edits and reverts can put a guess in a masked value's place without writing one: by copying, or by restoring.
        """
        later = NodeChange.objects.filter(node=node, change__pk__gt=self.change.pk, change__reverter=REVERTER)
        later = later.exclude(change__reverts__gt=self.change.pk)  # the change that it undoes stands for both
        for share in later.select_related("change").defer("diff").order_by("-pk").iterator(chunk_size=20):
            stored = share.undo
            if stored["path"] == path and stored.get("changes_values") and _is_in_effect(share.change):
                return _latest_redo(share.change)
        return None


def _has_masked_values(content: bytes | None) -> bool:
    return bool(content and not is_binary(content) and MaskedText.of(decode(content), current_masker()).values)


def _latest_redo(change: Change) -> Change:
    """If its revert was reverted, that is the change to revert now."""
    redo = change.revert and change.revert.revert
    return _latest_redo(redo) if redo else change


def _is_in_effect(change: Change) -> bool:
    return change.status not in _UNDONE and not any(map(_is_in_effect, change.reverted_by.all()))


def _undoing(node: Node, edit: NodeEdit, file: Snapshot) -> NodeEdit:
    """With the node's commands as they are today."""
    undo = edit.inverse()
    if undo.after is None:  # so that the file has its mode again if the removal is undone
        undo = replace(undo, mode_before=file.mode)
    if rule := rule_of(node, file):
        lacks_its_file = undo.after is None and _USES_FILE.search(rule.validate)
        return replace(undo, root=rule.path, validate="" if lacks_its_file else rule.validate, reload=rule.reload)
    return replace(undo, root="", validate="", reload="") if edit.root else undo
