from stardust_mcp.changes.models import Change, NodeChange
from stardust_mcp.changes.recording import ChangeDraft, record
from stardust_mcp.fleet.models import Node


def furnish(world):
    change = Change(kind="service", summary=f"Stopped {world.mark}-unit", diff=f"{world.mark}-diff")
    record(world.auth, ChangeDraft(change, [NodeChange(node=world[Node])]))
