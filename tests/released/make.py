"""`python -m tests.released.make` keeps what this release stores, in a folder of its own. Run it once for a release."""

import gzip
import json
import os
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import django

os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", SUDO_USER="operator")
django.setup()

from django.apps import apps  # noqa: E402
from django.conf import settings  # noqa: E402
from django.contrib.auth.models import Permission, User  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.utils import timezone  # noqa: E402

from stardust_mcp import __version__  # noqa: E402
from stardust_mcp.audit import attempts, chain  # noqa: E402
from stardust_mcp.catalog import credentials  # noqa: E402
from stardust_mcp.catalog.models import App  # noqa: E402
from stardust_mcp.core.actor import SYSTEM  # noqa: E402
from stardust_mcp.core.models import Chore, Receiver  # noqa: E402
from stardust_mcp.core.notifications import notify  # noqa: E402
from stardust_mcp.fleet import ssh_key  # noqa: E402
from stardust_mcp.monitor.models import Thresholds  # noqa: E402
from stardust_mcp.releases import versions  # noqa: E402
from stardust_mcp.releases.models import DeploySet, Job  # noqa: E402
from tests.releases.archive_files import tar  # noqa: E402
from tests.support.agent import Agent  # noqa: E402
from tests.support.server import ADMIN_PASSWORD  # noqa: E402
from tests.support.world import World  # noqa: E402


def fill():
    """Rows for every table. Returns the credentials and facts by which a later release is checked."""
    agent = Agent.with_everything(name="released")
    chain.prune(SYSTEM, timezone.now() + timedelta(seconds=1))
    world = World(agent)
    settings.PASSWORD_HASHERS.reverse()  # the product's own
    admin = User.objects.create_superuser("admin", password=ADMIN_PASSWORD)
    admin.groups.create(name="on-call").permissions.add(Permission.objects.get(codename="change_approval"))
    admin.user_permissions.add(Permission.objects.get(codename="view_entry"))
    Receiver.objects.create(name="nobody", url="json://127.0.0.1:9")
    notify("A title", "A body")
    Chore.objects.create(name="a chore")
    Thresholds.load().save()
    ssh_key.public_key()
    Job.objects.first().steps.create(kind="Build", batch=0, status="Success", log="Built.")
    version = versions.upload(SYSTEM, world[DeploySet], tar(("hello", "world")))
    call_command("gateway", "issue-secret")
    app_secret = credentials.issue(SYSTEM, world[App])
    agent.invoke("node_search", keyword="")
    attempts.count_failure("192.0.2.1", "The token is unknown.")
    chain.seal()
    return {
        "token": agent.secret,
        "app_secret": app_secret,
        "audit_head": str(chain.verify().head),
        "archive": [version.archive.name, version.sha256],
    }


def empty_tables():
    ours = (model for model in apps.get_models() if model.__module__.startswith("stardust_mcp."))
    return [model._meta.label for model in ours if not model._base_manager.exists()]


folder = Path(__file__).with_name(__version__)
call_command("migrate", verbosity=0)
facts = fill()
assert not empty_tables(), empty_tables()
folder.mkdir()
(folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")
call_command("backup", settings.STARDUST_HOME / "backup.zip")  # not in the checkout, since the audit records the path
shutil.copyfile(settings.STARDUST_HOME / "backup.zip", folder / "backup.zip")
connection.close()
database = Path(settings.DATABASES["default"]["NAME"])
with closing(sqlite3.connect(database)) as file:
    file.execute("VACUUM")
(folder / "stardust.sqlite3.gz").write_bytes(gzip.compress(database.read_bytes()))
