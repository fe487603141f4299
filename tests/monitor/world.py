from stardust_mcp.catalog.models import App
from stardust_mcp.fleet.models import Node
from stardust_mcp.monitor.models import Alarm, Figure, MetricSource, Sample
from stardust_mcp.monitor.traces.ingest import ingest
from tests.monitor.spans import request_of, span
from tests.support.programs import free_port

NOBODY_LISTENS = f"http://127.0.0.1:{free_port()}"


def furnish(world):
    root = span(f"{world.mark}-operation", error=True, attributes={f"{world.mark}-key": f"{world.mark}-value"})
    ingest(world[App], request_of(root, span(f"{world.mark}-query", parent=root), client=f"{world.mark}-client"))
    world.add(Figure.objects.exclude(name=Figure.CALLS).first())
    world.add(Sample.objects.first())
    world.values["trace_id"] = root.trace_id.hex()
    source = {"url": NOBODY_LISTENS, "bearer_token": "a stored password of Prometheus"}
    world.add(MetricSource.objects.create(name=f"{world.mark}-metrics", project=world[App].project, **source))
    wording = {"key": world.mark, "name": f"{world.mark}-alarm", "content": f"{world.mark}-content"}
    Alarm.objects.create(category=Alarm.Category.DISK_FULL, node=world[Node], **wording)
    world.add(Alarm.objects.create(category=Alarm.Category.ALERTMANAGER, app=world[App], **wording))
