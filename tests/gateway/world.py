from stardust_mcp.fleet.models import Project
from stardust_mcp.gateway.models import Cluster, Route
from tests.support.world import MARK


def furnish(world):
    project = world[Project]
    cluster = world.add(Cluster.objects.create(name=f"{MARK}-cluster", project=project, addresses=["127.0.0.1:1"]))
    world.add(Route.objects.create(name=f"{MARK}-route", project=project, cluster=cluster, path=f"/{MARK}"))
