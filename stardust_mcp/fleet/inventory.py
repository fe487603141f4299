from graphlib import CycleError, TopologicalSorter

from django.core.exceptions import ValidationError

from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.inventory.sections import Row, Section


class Projects(Section[Project]):
    key = "projects"
    model = Project
    fields = ("enable", "remark")


class Nodes(Section[Node]):
    key = "nodes"
    model = Node
    fields = (
        *("project", "code", "enable", "category", "tags", "remark", "kind", "host", "port", "user", "host_key"),
        *("identity_file", "jump", "sudo", "allow_mutations", "approval", "readable_paths", "services"),
        "upgrade_channels",
    )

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

    def complete(self, instance: Node, row: Row) -> None:
        instance.project_id = instance.project_id or Project.default().pk


SECTIONS = [Projects(), Nodes()]
