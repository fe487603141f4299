from stardust_mcp.catalog import commands, credentials, heartbeats
from stardust_mcp.catalog.models import Service
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.models import Project
from tests.support import rows
from tests.support.world import MARK


def furnish(world):
    app = world.add(rows.app(f"{MARK}-app", project=world[Project]))
    credentials.issue(SYSTEM, app)
    service = world.add(Service.objects.create(name=f"{MARK}-service", project=app.project, private=True))
    world.add(heartbeats.heartbeat(app, f"{MARK}-client", polls_for=0, version="1.0"))
    world.add(heartbeats.register(app, service.name, f"{MARK}-client", address="http://127.0.0.1:1"))
    world.add(commands.send(world.auth, app, MARK, expire=60)[0])
    world.values["service_name"] = service.name
