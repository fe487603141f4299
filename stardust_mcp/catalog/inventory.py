from stardust_mcp.catalog.models import App, Service
from stardust_mcp.fleet.models import Project
from stardust_mcp.inventory.sections import Row, Section


class Apps(Section[App]):
    key = "apps"
    model = App
    fields = (
        "project",
        "display_name",
        "category",
        "enable",
        "commands",
        "config_read_only",
        "writable_keys",
        "remark",
    )

    def complete(self, instance: App, row: Row) -> None:
        instance.project_id = instance.project_id or Project.default().pk


class Services(Section[Service]):
    key = "services"
    model = Service
    fields = ("project", "enable", "private", "remark")

    def complete(self, instance: Service, row: Row) -> None:
        instance.project_id = instance.project_id or Project.default().pk


SECTIONS = [Apps(), Services()]
