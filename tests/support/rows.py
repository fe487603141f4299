"""Rows with the least that they need."""

from stardust_mcp.catalog.models import App
from stardust_mcp.fleet.models import Node, Project


def project(name="shop", **fields):
    return Project.objects.get_or_create(name=name, defaults=fields)[0]


def local_node(name="local", **fields):
    return Node.objects.create(name=name, kind="local", **{"project": fields.get("project") or project(), **fields})


def ssh_node(sshd, name="web-1", **fields):
    reach = {
        "project": fields.get("project") or project(),
        "host": "127.0.0.1",
        "port": sshd.port,
        "user": sshd.user,
        "identity_file": sshd.identity_file,
        "host_key": [sshd.host_key],
    }
    return Node.objects.create(name=name, **reach | fields)


def app(name="checkout", **fields):
    return App.objects.create(name=name, **{"project": fields.get("project") or project(), **fields})
