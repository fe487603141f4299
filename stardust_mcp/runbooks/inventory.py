from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError

from stardust_mcp.core.actor import current_actor
from stardust_mcp.core.cli import explain
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.inventory.batch import Batch
from stardust_mcp.inventory.sections import Change, Row, Section, assign, plain_keys, refuse_unknown_keys
from stardust_mcp.runbooks import params, revisions
from stardust_mcp.runbooks.models import SCRIPTS, Runbook, check_run_on, clean_script

_RUN_ON = "Expected one of {tag: web}, {nodes: [web-1]} and {app: checkout}."


class Runbooks(Section[Runbook]):
    key = "runbooks"
    model = Runbook
    fields = ("project", "enable", "description", "level", "approval", "params", *SCRIPTS, "timeout", "batch_size")
    child_keys = ("run_on",)
    default_relations = {"project": Project.default}

    def check(self, row: Row) -> None:
        super().check(_as_stored(row))

    def apply(self, row: Row, batch: Batch | None = None) -> Change:
        return super().apply(_as_stored(row), batch)

    def apply_children(self, instance: Runbook, row: Row) -> list[str]:
        with _blaming("run_on"):
            changed = "run_on" in row and _apply_run_on(instance, row["run_on"])
            check_run_on(instance.project, instance.tag, instance.nodes.all(), instance.app)
        revisions.record(current_actor(), instance)
        return ["run_on"] if changed else []


def _as_stored(row: Row) -> Row:
    """So that applying the same file again finds no difference."""
    stored = {key: clean_script(row[key]) for key in SCRIPTS if isinstance(row.get(key), str)}
    if isinstance(row.get("description"), str):
        stored["description"] = " ".join(row["description"].split())
    with _blaming("params"):
        return {**row, **stored, **({"params": params.parse(row["params"])} if "params" in row else {})}


def _apply_run_on(runbook: Runbook, written: object) -> bool:
    if not isinstance(written, dict):
        raise ValidationError(_RUN_ON)
    given = plain_keys(written)
    refuse_unknown_keys(given, ("tag", "nodes", "app"))
    names = given.get("nodes") or []
    names = [names] if isinstance(names, str) else names
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValidationError(_RUN_ON)
    nodes = {Node.by_name(name) for name in names}
    changed = assign(runbook, {"tag": given.get("tag"), "app": given.get("app")})
    runbook.clean_fields()
    runbook.save(update_fields=changed)
    if nodes == set(runbook.nodes.all()):
        return bool(changed)
    runbook.nodes.set(nodes)
    return True


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise ValidationError({key: explain(error)}) from None


SECTIONS = [Runbooks()]
