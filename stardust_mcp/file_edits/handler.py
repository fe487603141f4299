"""The steps of an edit or its revert: write, validate and reload on one node, and the way back."""

import json
from collections.abc import Callable
from typing import Any

from stardust_mcp.access.scope import Level
from stardust_mcp.core.secret_values import last_masker
from stardust_mcp.core.text import head_and_tail
from stardust_mcp.file_edits.concurrency import was_overtaken
from stardust_mcp.file_edits.masked_text import MaskedText, decode, hide_values, is_binary
from stardust_mcp.file_edits.node_edits import NodeEdit
from stardust_mcp.file_edits.reading import keyed_digest
from stardust_mcp.file_edits.reports import describe_nodes
from stardust_mcp.jobs.context import StepContext
from stardust_mcp.jobs.handlers import JobHandler
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.protocol.failures import Failed, Forbidden
from stardust_mcp.remote.output import Completed
from stardust_mcp.remote.rewriting import Rewrite, Stopped, rewrite

STEP_SECONDS = 300  # for one node's write, validate and reload together

_MESSAGE_CHARACTERS = 600


class FileHandler(JobHandler):
    interruption_is_failure = True

    def run_step(self, context: StepContext) -> str:
        edit, name = NodeEdit.load(context.step.spec), context.target.name
        if context.step.batch == 0 and was_overtaken(self.job):  # from here on, the job's locks keep others away
            raise Failed("Another job has edited the file since it was read, so no node was changed. Repeat the call.")
        if not self.job.is_plan_undo:
            self._require_still_writable(context, edit)
        done = self._rewrite(context, edit, edit.validate, on_start=lambda: context.save(before={"written": True}))
        output = _output(done, edit)
        untouched = done.exit_code in (Stopped.CHANGED, Stopped.NOT_WRITTEN)
        if output or untouched:
            context.save(log=output, before=None if untouched else context.step.before)
        match done.exit_code:
            case 0:
                did = ["Removed" if edit.after is None else "Written", *["validated"] * bool(edit.validate)]
                return ", ".join([*did, *["reloaded"] * bool(edit.reload)]) + "."
            case Stopped.CHANGED:
                raise Failed(f"The file on {name} has changed since it was read, so it was not overwritten.")
            case Stopped.NOT_WRITTEN:
                raise _failure(f"The file on {name} could not be written, and is as it was", done, output)
            case Stopped.INVALID:
                raise _failure(f"validate refused the file on {name}", done, output)
            case Stopped.NOT_RELOADED:
                raise _failure(f"reload failed on {name}", done, output)
            case _:
                raise _failure(f"The edit did not finish on {name}", done, output)

    def undo_step(self, context: StepContext, original: Step) -> str:
        """It does not validate: whatever the validator says, the earlier file is the one to have."""
        edit, name = NodeEdit.load(original.spec).inverse(), context.target.name
        done = self._rewrite(context, edit, "", after_interruption=True)
        if done.exit_code == Stopped.NOT_WRITTEN:  # the disk may have filled up meanwhile
            done = self._rewrite(context, edit, "", in_place=True)
        if output := _output(done, edit):
            context.save(log=output)
        match done.exit_code:
            case 0:
                return "It has its own file back" + (", and was reloaded." if edit.reload else ".")
            case Stopped.CHANGED:
                raise Failed(f"Something else has changed the file on {name} meanwhile, so it was left as it is.")
            case Stopped.NOT_RELOADED:
                raise _failure(f"{name} has its own file back, but reload failed", done, output)
            case _:
                raise _failure(f"The file on {name} could not be put back", done, output)

    def job_finished(self, status: Job.Status) -> None:
        self.job.steps.update(spec_json="")  # the record of the change has the contents

    def describe(self) -> dict[str, Any]:
        return {"path": self.job.spec["path"], "nodes": describe_nodes(self.job)}

    def _require_still_writable(self, context: StepContext, edit: NodeEdit) -> None:
        node = context.step.node
        assert node, "its target was found"
        if not node.allow_mutations:  # the node's own gate lets `shell` pass
            raise Forbidden(f"allow_mutations has been turned off for {node.name}.")
        if self.job.auth.level < Level.SHELL and edit.root not in (rule.path for rule in node.writable_rules):
            raise Forbidden(f"{edit.root} is no longer among the writable_paths of {node.name}.")

    def _rewrite(
        self,
        context: StepContext,
        edit: NodeEdit,
        validate: str,
        *,
        after_interruption: bool = False,
        in_place: bool = False,
        on_start: Callable[[], None] | None = None,
    ) -> Completed:
        # The same name on the way back, which removes what a killed step left.
        draft = keyed_digest(json.dumps([self.job.pk, self.job.fingerprint, context.step.node_id]))[:16]
        change = Rewrite(
            path=edit.path,
            expected=edit.before,
            content=edit.after,
            draft=f".stardust-{draft}.part",
            mode=edit.mode_after,
            validate=validate,
            reload=edit.reload,
        )
        return rewrite(
            context.connector,
            context.target,
            change,
            timeout=STEP_SECONDS,
            after_interruption=after_interruption,
            in_place=in_place,
            on_start=on_start,
        )


def _output(done: Completed, edit: NodeEdit) -> str:
    if output := done.stdout.text:
        texts = [decode(content) for content in (edit.after, edit.before) if content and not is_binary(content)]
        output = hide_values(output, [MaskedText.of(text, last_masker()) for text in texts])
    return "[earlier lines were cut]\n" * done.stdout.truncated + output


def _failure(what: str, done: Completed, output: str) -> Failed:
    if done.timed_out:
        return Failed(f"{what}: it took more than {STEP_SECONDS} s, and {done.kill_outcome}.")
    if done.exit_code is None:
        return Failed(f"{what}: {'it was cancelled' if done.cancelled else 'the connection was lost'}.")
    return Failed(f"{what}: {head_and_tail(output.strip(), _MESSAGE_CHARACTERS).rstrip('.') or 'it printed nothing'}.")
