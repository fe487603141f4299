from stardust_mcp.fleet.models import Node


def furnish(world):
    node = world[Node]
    node.writable_paths = [{"path": "/nonexistent/stardust"}]
    Node.objects.filter(pk=node.pk).update(writable_paths=node.writable_paths)
    world.values["file_edit", "path"] = "/nonexistent/stardust/app.conf"
    world.values["file_edit", "edits"] = [{"old": "a", "new": "b"}]
    world.values["file_edit", "node_ids"] = [node.pk]
