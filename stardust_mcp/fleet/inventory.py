from graphlib import CycleError, TopologicalSorter

from django.core.exceptions import ValidationError

from stardust_mcp.access import members
from stardust_mcp.core.cli import explain
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.inventory.sections import Row, Section, plain_keys, refuse_unknown_keys


class Projects(Section[Project]):
    key = "projects"
    model = Project
    fields = ("enable", "four_eyes", "remark")
    child_keys = ("members",)

    def apply_children(self, instance: Project, row: Row) -> list[str]:
        if "members" not in row:
            return []
        written = row["members"] or []
        try:
            if not isinstance(written, list) or not all(isinstance(each, dict | None) for each in written):
                raise ValidationError("Expected a list of rows, such as '- {user: lead, role: admin}'.")
            rows = [plain_keys(each) for each in written if each is not None]
            for each in rows:
                refuse_unknown_keys(each, ("user", "group", "role"))
            changes = members.replace_all(instance, rows)
            return [f"members ({', '.join(changes)})"] if changes else []
        except ValidationError as error:
            raise ValidationError({"members": explain(error)}) from None


class Nodes(Section[Node]):
    key = "nodes"
    model = Node
    fields = (
        *("project", "code", "enable", "category", "tags", "remark", "kind", "host", "port", "user", "host_key"),
        *("identity_file", "jump", "sudo", "allow_mutations", "approval", "readable_paths", "services"),
        *("upgrade_channels", "other_identity_files", "checkable_hosts", "writable_paths"),
    )
    default_relations = {"project": Project.default}
    saves_in_bulk = True

    def order(self, rows: list[Row]) -> list[Row]:
        by_name = {row["name"].strip().lower(): row for row in rows}
        sorter = TopologicalSorter[str]()
        for name, row in by_name.items():
            jump = str(row.get("jump") or "").strip().lower()
            sorter.add(name, *([jump] if jump in by_name else []))
        try:
            return [by_name[name] for name in sorter.static_order()]
        except CycleError as error:
            raise ValidationError({"jump": f"The jumps go round in a circle: {' > '.join(error.args[1])}."}) from None


SECTIONS = [Projects(), Nodes()]
