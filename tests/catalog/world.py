from stardust_mcp.fleet.models import Project
from tests.support import rows
from tests.support.world import MARK


def furnish(world):
    world.add(rows.app(f"{MARK}-app", project=world[Project]))
