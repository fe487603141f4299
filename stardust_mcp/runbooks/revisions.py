"""What each edit of a runbook changed."""

import difflib
from collections.abc import Mapping

import yaml

from stardust_mcp.core.actor import Actor
from stardust_mcp.runbooks.models import SCRIPTS, Revision, Runbook
from stardust_mcp.runbooks.params import Declared

_SETTINGS = ("name", "project", "enable", "description", "run_on", "level", "approval", "timeout", "batch_size")


def record(actor: Actor, runbook: Runbook) -> None:
    """Call it in the transaction that saved the runbook and its nodes."""
    last, definition = runbook.revisions.order_by("number").last(), _definition(runbook)
    if last is None or last.definition != definition:
        number = last.number + 1 if last else 1
        runbook.revisions.create(number=number, definition=definition, actor_name=actor.name[:200])


def diff(before: Revision | None, after: Revision) -> str:
    """A unified diff, with a heading for each key that changed."""
    old: Mapping[str, str] = before.definition if before else {}
    lines = []
    for key in (*_SETTINGS, "params", *SCRIPTS):
        was, now = (side.get(key, "").splitlines() for side in (old, after.definition))
        hunks = list(difflib.unified_diff(was, now, lineterm=""))[2:]
        lines += [f"@@ {key} @@" if line.startswith("@@") else line for line in hunks]
    return "\n".join(lines)


def params_as_yaml(declared: Declared) -> str:
    ordered = {name: {"type": each["type"]} | dict(sorted(each.items())) for name, each in sorted(declared.items())}
    return yaml.safe_dump(ordered, sort_keys=False, default_flow_style=None, allow_unicode=True) if ordered else ""


def run_on_in_words(runbook: Runbook) -> str:
    """It names nothing that has left the project."""
    if runbook.tag:
        return f"tag {runbook.tag}"
    if runbook.app and runbook.app.project_id == runbook.project_id:
        return f"app {runbook.app}"
    names = sorted(node.name for node in runbook.nodes.all() if node.project_id == runbook.project_id)
    return f"nodes {', '.join(names)}" if names else "nothing"


def _definition(runbook: Runbook) -> dict[str, str]:
    worded = {
        "run_on": run_on_in_words(runbook),
        "level": runbook.get_level_display(),
        "params": params_as_yaml(runbook.params),
        "enable": str(runbook.enable).lower(),
        "approval": str(runbook.approval).lower(),
    }
    return {key: str(getattr(runbook, key)) for key in (*_SETTINGS, *SCRIPTS) if key not in worded} | worded
