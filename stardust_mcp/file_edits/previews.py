"""What an edit would do on each node, worked out from the files as they are now."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from stardust_mcp.access.context import AuthContext
from stardust_mcp.access.scope import Level
from stardust_mcp.changes.models import Change
from stardust_mcp.changes.reading import names_of
from stardust_mcp.changes.recording import ChangeDraft
from stardust_mcp.core.masking import Masker
from stardust_mcp.core.previews import Preview, PreviewPart
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.file_edits import diffs
from stardust_mcp.file_edits.concurrency import file_lock, queue_mark
from stardust_mcp.file_edits.editing import Edit, apply_edits, check_content, check_edits, moves_values
from stardust_mcp.file_edits.masked_text import MaskedText, decode, encode
from stardust_mcp.file_edits.node_edits import MAX_FILE_BYTES, REVERTER, NodeEdit, preview_parts
from stardust_mcp.file_edits.reading import MAX_TOTAL_BYTES, keyed_digest, read_files, refusal, rule_of
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.writable_paths import WritablePath
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.protocol.failures import Failed, Failure, InvalidParams
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import require_absolute
from stardust_mcp.remote.rewriting import Snapshot

HANDLER = Job.Kind.FILE_EDIT.value

# The name of a new file is the caller's choice, and reaches commands as $FILE, perhaps without quotes.
_PLAIN_NAME = re.compile(r"[\w.][\w.@+=,-]{0,199}")


class _Edited(NamedTuple):
    content: bytes
    shown: diffs.Diffs
    moves_values: bool


@dataclass(frozen=True)
class EditRequest:
    path: str
    edits: Sequence[Edit] | None
    content: str | None

    def __post_init__(self) -> None:
        if require_absolute("path", self.path).rpartition("/")[2] in ("", ".", "..") or not self.path.isprintable():
            raise InvalidParams("path must name a file, in printable characters.", field="path")
        if (self.edits is None) == (self.content is None):
            raise InvalidParams("Give either edits, to change a file, or content, to make a new one.", field="edits")
        if self.content is None:
            check_edits(self.edits or ())
            return
        check_content(self.content)
        if not _PLAIN_NAME.fullmatch(self.path.rpartition("/")[2]):
            raise InvalidParams("The name of a new file takes only letters, digits and ._@+=,-", field="path")

    def fingerprint(self, auth: AuthContext, nodes: Sequence[Node]) -> str:
        return keyed_digest(repr((auth.actor.kind, auth.actor.id, auth.level, [node.pk for node in nodes], self)))


@dataclass(frozen=True)
class FilePreview(JobPreview):
    """Of an edit, or of the revert of an edit or an upload."""

    edits: dict[Node, NodeEdit]
    summary: str
    request_fingerprint: str
    reverts: Change | None = None

    @classmethod
    def of(
        cls,
        edits: dict[Node, NodeEdit],
        path: str,
        fingerprint: str,
        mark: dict[str, Any],
        reverts: Change | None = None,
    ) -> "FilePreview":
        path = current_masker().text(path)
        locks = [file_lock(node, edit.path) for node, edit in edits.items()]
        job = Job(kind=Job.Kind.REVERT if reverts else Job.Kind.FILE_EDIT, title=path[:200], locks=locks)
        job.spec = {"handler": HANDLER, "path": path, "queue_mark": mark}
        steps = []
        for batch, (node, edit) in enumerate(edits.items()):
            step = Step(kind=Step.Kind.REVERT if reverts else Step.Kind.EDIT, batch=batch, node=node, needs_grant=True)
            step.spec = edit.dump()
            steps.append(step)
        verb = "Create" if all(edit.before is None for edit in edits.values()) else "Edit"
        summary = f"Revert change {reverts.pk} of {path}" if reverts else f"{verb} {path}"
        return cls(job, steps, edits, summary, fingerprint, reverts)

    @property
    def resolved(self) -> dict[str, Any]:
        edits = self.edits.values()
        return {
            "node_ids": [node.pk for node in self.edits],
            "files": keyed_digest(*(edit.before for edit in edits))[:32],
            "paths_and_commands": keyed_digest(*(repr((edit.path, edit.validate, edit.reload)) for edit in edits))[:32],
        }

    @property
    def fingerprint(self) -> str:
        return self.request_fingerprint

    def show(self) -> Preview:
        return Preview(f"{self.summary} on {names_of(list(self.edits))}", preview_parts(self.edits), revertible=True)

    def draft_change(self) -> ChangeDraft:
        readable = all(edit.root for edit in self.edits.values())
        change = Change(
            kind="revert" if self.reverts else "file_edit",
            summary=self.summary,
            diff_level=self.reverts.diff_level if self.reverts else Level.READ if readable else Level.SHELL,
            reverter=REVERTER,
            reverts=self.reverts,
        )
        change.undo = {"path": self.job.spec["path"]}
        return ChangeDraft(change, [edit.record_for(node) for node, edit in self.edits.items()])


def unfinished_repeat(auth: AuthContext, request: EditRequest, nodes: Sequence[Node]) -> Job | None:
    """To be asked before the files are read: some of them may have the edit by now."""
    same = Job.objects.filter(fingerprint=request.fingerprint(auth, nodes), plan_step=auth.plan_step_id)
    return same.filter(status__in=Job.OPEN, cancelled_by="").order_by("pk").last()


def preview_edit(connector: Connector, auth: AuthContext, request: EditRequest, nodes: Sequence[Node]) -> FilePreview:
    """Raises a Failure unless the edit fits on every node. Below `shell`, that may be OutsideRoots."""
    masker, mark = current_masker(), queue_mark()
    found = read_files(connector, dict.fromkeys(nodes, request.path), confined=auth.level < Level.SHELL)
    max_bytes = min(MAX_FILE_BYTES, MAX_TOTAL_BYTES // len(nodes))

    @cache  # most nodes have the same file
    def edited(before: bytes | None) -> _Edited | Failure:
        try:
            return _edited(request, before, masker, max_bytes)
        except Failure as failure:
            return failure

    edits, failures = {}, {}
    for node, file in found.items():
        result = edited(file.content)
        if isinstance(result, Failure):
            failures[node] = result
        elif not file.writable:
            failures[node] = not_writable(file)
        else:
            after, shown, moved = result
            rule = rule_of(node, file)
            commands = rule or _rule_by_name(node, request.path)
            edits[node] = NodeEdit(
                path=file.path,
                before=file.content,
                after=after,
                diff=shown.forward,
                reverse_diff=shown.backward,
                writes_values=shown.writes_values,
                changes_values=shown.writes_values or moved,
                root=rule.path if rule else "",
                validate=commands.validate,
                reload=commands.reload,
            )
    if failures:
        raise refusal(failures)
    return FilePreview.of(edits, request.path, request.fingerprint(auth, nodes), mark)


def preview_of_misfit(request: EditRequest, nodes: Sequence[Node], failure: Failure) -> Preview:
    """Only its part tells it from the preview of an edit that fits."""
    summary = f"{'Edit' if request.content is None else 'Create'} {request.path} on {names_of(list(nodes))}"
    return Preview(summary, [PreviewPart("It will fail, and the sender was not told", failure.message)], True)


def not_writable(file: Snapshot) -> Failure:
    if file.content is None:
        return Failed("The file's folder does not exist, or the node's login user may not write to it.")
    return Failed("The node's login user may not write to the file.")


def _rule_by_name(node: Node, path: str) -> WritablePath:
    """For a link that leads out of a writable path, and which `shell` follows: the same program reads that file."""
    named = [rule for rule in node.writable_rules if rule.names(path)]
    return max(named, key=lambda rule: len(rule.path), default=WritablePath(""))


def _edited(request: EditRequest, content: bytes | None, masker: Masker, max_bytes: int) -> _Edited:
    if request.content is not None:
        if content is not None:
            raise InvalidParams("The file exists already. content makes a new file; change this one with edits.")
        before, after = None, MaskedText(request.content, ())
    elif content is None:
        raise InvalidParams("There is no such file. To make it, give content instead of edits.")
    else:
        before = MaskedText.of(decode(content), masker)
        after = apply_edits(before, request.edits or (), masker)
    written = encode(after.clear)
    if len(written) > max_bytes:
        raise InvalidParams(f"The file would be larger than the limit of {max_bytes} bytes.")
    moved = before is not None and moves_values(before, request.edits or ())
    return _Edited(written, diffs.of_edit(request.path, before, after, masker), moved)
