"""An app's named commands. They run in the current release of each install, as commands for its node."""

from collections.abc import Sequence

from django.db import transaction
from django.db.models import Q

from stardust_mcp.access.context import AuthContext
from stardust_mcp.catalog.models import App
from stardust_mcp.fleet import commands
from stardust_mcp.fleet.models import Command
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import installs, previews
from stardust_mcp.releases.models import Install
from stardust_mcp.releases.node import layout
from stardust_mcp.remote.shell import Script, sh


def receivers(app: App, client: str | None) -> list[Install]:
    present = previews.installs_of(app, None, Q(deploy__enable=True), ~Q(state=Install.State.EMPTY))
    chosen = [install for install in present if client in (None, installs.client_name(install))]
    if not chosen:
        raise Failed(f"{app} has no install {client!r}. It has: {', '.join(map(installs.client_name, present))}.")
    return chosen


@transaction.atomic
def send(auth: AuthContext, app: App, targets: Sequence[Install], name: str, args: str, expire: int) -> list[Command]:
    code = app.commands[name].strip()
    if args and code.endswith(tuple(";&|<>\\")):
        raise Failed(f"{name} takes no args: after its closing {code[-1]!r}, they would not be an argument.")
    line = sh("@code@ @args@", code=Script.raw(code), args=[args] if args else [])
    return [
        commands.submit(auth, each.node, _script(each, line), command=name, args=args, expire=expire, app_id=app.pk)
        for each in targets
    ]


def _script(install: Install, line: Script) -> Script:
    folder, inside = install.launch.folder, layout.in_release(install.launch, line)
    return sh("cd @folder@ && @inside@", folder=folder, inside=inside) if folder else inside
