from typing import Any

from django.core.exceptions import ValidationError

from stardust_mcp.catalog.models import App
from stardust_mcp.core.cli import explain
from stardust_mcp.fleet.models import Node
from stardust_mcp.inventory.sections import Row, Section, assign, plain_keys, refuse_unknown_keys
from stardust_mcp.releases.models import DeploySet, Install, Pipeline

_TARGET_FIELDS = ("port", "alternate_port", "directory", "enable")


class Deploys(Section[DeploySet]):
    key = "deploys"
    model = DeploySet
    fields = (
        *("app", "category", "enable", "remark", "repository", "branch", "build_node", "build_command"),
        "allowed_refs",
        *("build_timeout", "output_path", "runner", "start_command", "stop_command", "status_command", "unit"),
        *("container", "directory", "port", "health_check", "health_timeout", "config_scope", "service"),
        *("shared_paths", "restart"),
        *("drain_seconds", "drain_command", "resume_command", "alternate_port", "release_command"),
        "verify",
    )
    child_keys = ("targets",)
    refers_to = ("metric_sources",)

    def complete(self, instance: DeploySet, row: Row) -> None:
        instance.app_id = instance.app_id or App.by_name(instance.name).pk

    def apply_children(self, instance: DeploySet, row: Row) -> list[str]:
        targets = row.get("targets") or []
        if not isinstance(targets, list):
            raise ValidationError({"targets": "Expected a list of rows, each starting with '- node:'."})
        seen: set[Node] = set()
        try:
            changed = [_apply_target(instance, target, seen) for target in targets if target is not None]
            for install in instance.installs.exclude(node__in=seen):
                install.clean()  # what it inherits from the set may have changed
        except ValidationError as error:
            raise ValidationError({"targets": explain(error)}) from None
        return ["targets"] if any(changed) else []


def _apply_target(deploy: DeploySet, written: Any, seen: set[Node]) -> bool:
    row = plain_keys(written) if isinstance(written, dict) else {"node": written}
    refuse_unknown_keys(row, ("node", *_TARGET_FIELDS))
    if not isinstance(row.get("node"), str):
        raise ValidationError({"node": "Every target needs one."})
    node = Node.by_name(row["node"])
    if node in seen:
        raise ValidationError(f"{node} is listed twice.")
    seen.add(node)
    install = deploy.installs.filter(node=node).first() or Install(deploy=deploy, node=node)
    created = install.pk is None
    changed = assign(install, {key: row[key] for key in _TARGET_FIELDS if key in row})
    install.full_clean()
    install.save(update_fields=None if created else changed)
    return created or bool(changed)


class Pipelines(Section[Pipeline]):
    key = "pipelines"
    model = Pipeline
    fields = ("deploy", "enable", "branch", "build_node", "auto_deploy", "batch_size", "secret", "remark")


SECTIONS = [Deploys(), Pipelines()]
