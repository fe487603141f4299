"""What the first `serve --demo` creates."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from stardust_mcp.access import tokens
from stardust_mcp.access.models import Grant, Token
from stardust_mcp.access.scope import GrantType, Level
from stardust_mcp.catalog.models import App
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.discovery import declared_in_apps
from stardust_mcp.core.models import Named
from stardust_mcp.fleet.models import Project
from stardust_mcp.inventory import inventory_file
from stardust_mcp.inventory.apply import apply
from stardust_mcp.protocol.failures import Failed

NAME = "demo"
_HERE = Path(__file__).parent


def folder() -> Path:
    return Path(settings.STARDUST_HOME) / NAME


@transaction.atomic
def create() -> tuple[App, str]:
    """The app, and the secret of a token for the project."""
    inventory = inventory_file.read(_HERE / "inventory.yaml")
    for section in declared_in_apps("inventory", "SECTIONS"):
        for row in inventory.get(section.key, ()):
            if section.model.objects.filter(Named.called(row["name"])).exists():  # `apply` would take it over
                raise Failed(f"The demo needs the name {row['name']} in {section.key}. Give it another STARDUST_HOME.")
    python, hours = shlex.quote(sys.executable), _create_hours_file()
    validate = f'{python} -m json.tool "$FILE" >/dev/null'
    inventory["nodes"][0]["writable_paths"] = [{"path": str(hours), "validate": validate}]
    inventory["deploys"][0] |= {
        "repository": str(_create_repository()),
        "directory": str(folder() / "app"),
        "release_command": f"{python} -m py_compile checkout.py",  # where a real app would migrate its database
        "start_command": f"{python} checkout.py {shlex.quote(str(hours))}",
        "port": str(_free_port()),
    }
    apply(SYSTEM, inventory)
    grant = Grant(resource_type=GrantType.PROJECT, resource_id=Project.by_name(NAME).pk, level=Level.SHELL)
    secret = tokens.issue(Token(name=NAME, expire_time=timezone.now() + timedelta(days=7)), [grant])
    return App.by_name(inventory["apps"][0]["name"]), secret


def _create_hours_file() -> Path:
    path = folder() / "hours.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{\n  "opens": "09:00",\n  "closes": "17:00"\n}\n')
    return path


def _create_repository() -> Path:
    if not shutil.which("git"):
        raise Failed("The demo builds its app from a git repository, and git is not installed.")
    repository = folder() / "repository"
    repository.mkdir(parents=True, exist_ok=True)
    shutil.copy(_HERE / "checkout.py", repository)
    # Without the user's own config, whose hooks or signing key could ask for input.
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for command in ("init --initial-branch=main", "add --all", "commit --allow-empty -m 'Add the checkout app'"):
        argv = ["git", "-c", "user.name=demo", "-c", "user.email=demo@localhost", *shlex.split(command)]
        done = subprocess.run(argv, cwd=repository, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Failed(f"The demo's repository could not be made: {done.stderr}")
    return repository


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
