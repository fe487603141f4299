from django.utils import timezone

from stardust_mcp.fleet import commands
from stardust_mcp.fleet.models import Health
from stardust_mcp.remote.shell import sh
from tests.support import rows
from tests.support.listener import closed_port


def furnish(world):
    project = world.add(rows.project(f"{world.mark}-project"))
    node = world.add(rows.local_node(f"{world.mark}-node", project=project, tags=[world.mark]))
    Health.objects.filter(node=node).update(status="online", last_active=timezone.now())
    world.add(commands.submit(world.auth, node, sh("true"), command=world.mark, expire=60))
    world.values["target"] = node.name
    world.values["remote_panel", "target"] = node.name
    world.values["node_run_many", "node_ids"] = [node.pk]
    world.values["node_check", "host"] = "127.0.0.1"
    world.values["node_check", "port"] = closed_port()
    world.values["log_search", "node_ids"] = [node.pk]
    world.values["log_search", "path"] = "/dev/null/app.log"
    world.values["node_compare", "node_ids"] = [node.pk]
    world.values["node_compare", "path"] = "/var/log/stardust-absent"
