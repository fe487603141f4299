from stardust_mcp.catalog.models import App, Service
from stardust_mcp.fleet.models import Project
from stardust_mcp.inventory.sections import Section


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
    default_relations = {"project": Project.default}


class Services(Section[Service]):
    key = "services"
    model = Service
    fields = ("project", "enable", "private", "remark")
    default_relations = {"project": Project.default}


SECTIONS = [Apps(), Services()]
