from stardust_mcp.catalog.models import App
from stardust_mcp.fleet.models import Node
from stardust_mcp.monitor.models import Alarm, Figure, Sample
from stardust_mcp.monitor.traces.ingest import ingest
from tests.monitor.spans import request_of, span
from tests.support.world import MARK


def furnish(world):
    root = span(f"{MARK}-operation", error=True, attributes={f"{MARK}-key": f"{MARK}-value"})
    ingest(world[App], request_of(root, span(f"{MARK}-query", parent=root), client=f"{MARK}-client"))
    world.add(Figure.objects.exclude(name=Figure.CALLS).first())
    world.add(Sample.objects.first())
    world.values["trace_id"] = root.trace_id.hex()
    wording = {"key": MARK, "name": f"{MARK}-alarm", "content": f"{MARK}-content"}
    Alarm.objects.create(category=Alarm.Category.DISK_FULL, node=world[Node], **wording)
    world.add(Alarm.objects.create(category=Alarm.Category.ALERTMANAGER, app=world[App], **wording))
