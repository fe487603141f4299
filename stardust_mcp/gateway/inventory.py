from stardust_mcp.gateway.models import Cluster, Route
from stardust_mcp.inventory.sections import Section


class Clusters(Section[Cluster]):
    key = "clusters"
    model = Cluster
    fields = (
        *("project", "enable", "remark", "service", "addresses", "load_balance", "session_sticky"),
        *("health_path", "health_interval"),
    )


class Routes(Section[Route]):
    key = "routes"
    model = Route
    fields = ("project", "enable", "remark", "cluster", "domain", "path", "methods", "strip_prefix", "priority")


SECTIONS = [Clusters(), Routes()]
