from stardust_mcp.fleet.models import Project
from stardust_mcp.gateway.models import Cluster, Route


def furnish(world):
    project = world[Project]
    cluster = world.add(
        Cluster.objects.create(name=f"{world.mark}-cluster", project=project, addresses=["127.0.0.1:1"])
    )
    world.add(Route.objects.create(name=f"{world.mark}-route", project=project, cluster=cluster, path=f"/{world.mark}"))
