from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.fleet.models import Project
from stardust_mcp.runbooks import revisions
from stardust_mcp.runbooks.models import Runbook


def furnish(world):
    runbook = Runbook.objects.create(
        name=f"{world.mark}_runbook",
        project=world[Project],
        description=f"Does nothing for {world.mark}-project",
        tag=world.mark,
        params={"word": {"type": "string", "enum": [world.mark], "default": world.mark, "description": world.mark}},
        script=f": {world.mark}",
    )
    revisions.record(SYSTEM, world.add(runbook))
