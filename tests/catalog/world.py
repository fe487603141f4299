from stardust_mcp.catalog import commands, credentials, heartbeats
from stardust_mcp.catalog.models import Service
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.models import Project
from tests.support import rows


def furnish(world):
    app = world.add(rows.app(f"{world.mark}-app", project=world[Project]))
    credentials.issue(SYSTEM, app)
    service = world.add(Service.objects.create(name=f"{world.mark}-service", project=app.project, private=True))
    world.add(heartbeats.heartbeat(app, f"{world.mark}-client", polls_for=0, version="1.0"))
    world.add(heartbeats.register(app, service.name, f"{world.mark}-client", address="http://127.0.0.1:1"))
    world.add(commands.send(world.auth, app, world.mark, expire=60)[0])
    world.values["service_name"] = service.name
