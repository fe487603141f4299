from stardust_mcp.catalog.models import App
from stardust_mcp.fleet.models import Node
from stardust_mcp.monitor.models import Alarm, Figure, Sample
from stardust_mcp.monitor.traces.ingest import ingest
from tests.monitor.spans import request_of, span


def furnish(world):
    root = span(f"{world.mark}-operation", error=True, attributes={f"{world.mark}-key": f"{world.mark}-value"})
    ingest(world[App], request_of(root, span(f"{world.mark}-query", parent=root), client=f"{world.mark}-client"))
    world.add(Figure.objects.exclude(name=Figure.CALLS).first())
    world.add(Sample.objects.first())
    world.values["trace_id"] = root.trace_id.hex()
    wording = {"key": world.mark, "name": f"{world.mark}-alarm", "content": f"{world.mark}-content"}
    Alarm.objects.create(category=Alarm.Category.DISK_FULL, node=world[Node], **wording)
    world.add(Alarm.objects.create(category=Alarm.Category.ALERTMANAGER, app=world[App], **wording))
