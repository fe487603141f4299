"""`python -m tests.support.keep_release` keeps this release's database and backup as fixtures. Run it once for each.

`tests.released.make` writes them, and is never edited. This fills the tables that were added after it.
"""

import gzip
import os
import runpy
from pathlib import Path

import django

os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", SUDO_USER="operator", STARDUST_TEST_DATABASE="")
django.setup()

from django.conf import settings  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.test import Client  # noqa: E402
from django.test.utils import setup_test_environment  # noqa: E402
from django.utils import timezone  # noqa: E402

from stardust_mcp.access.models import Switches  # noqa: E402
from stardust_mcp.fleet import ssh_key  # noqa: E402
from stardust_mcp.fleet.models import RotatedNode, SshKey  # noqa: E402
from stardust_mcp.gateway.models import Proxy  # noqa: E402
from stardust_mcp.monitor.models import ReleaseTally  # noqa: E402
from tests.oauth import flow  # noqa: E402
from tests.signin import factors  # noqa: E402
from tests.support import rows  # noqa: E402
from tests.teams.people import Person  # noqa: E402

PASSWORD = "a password of the fixture"


def fill_sign_in(project):
    """A member with an authenticator app, a wrong code, a client that they consented to and one that nobody did."""
    Switches.objects.update_or_create(pk=1, defaults={"enable_mcp": True})
    person = Person("member", (project, "operator"))
    flow.OAuthClient().connect(person)
    flow.OAuthClient()

    person.user.set_password(PASSWORD)
    person.user.save()
    credentials = {"username": person.user.username, "password": PASSWORD}
    enrolling, guessing = Client(), Client()
    enrolling.post("/admin/login/", credentials)
    factors.App(enrolling)
    guessing.post("/admin/login/", credentials)
    guessing.post(factors.ASK, {"code": "wrong"})


def fill_records(project):
    """Written directly: the product makes these only with a Traefik, an sshd or a verified release."""
    now, node = timezone.now(), rows.local_node("rotated", project=project)
    Proxy.objects.create(address="127.0.0.1", confirm_port=0, revision=1, revision_time=now, last_time=now)
    sums = {"total": 1, "errors": 0, "log_sum": 1.0, "log_square_sum": 1.0}
    ReleaseTally.objects.create(app=rows.app("tallied", project=project), label="1", period=now, name="GET /", **sums)
    ssh_key.public_key()
    RotatedNode.objects.create(key=SshKey.objects.get(), node=node, route="[]", finished=False)


setup_test_environment()
settings.STARDUST_OAUTH = True
call_command("migrate", verbosity=0)
call_command("secret-key", "rotate")
shop = rows.project("shop")
fill_sign_in(shop)
fill_records(shop)
folder = runpy.run_module("tests.released.make")["folder"]
whole = Path(settings.STARDUST_HOME, "whole.sqlite3")  # its own copy lacks the WAL, which other threads keep open
connection.cursor().execute("VACUUM INTO %s", [str(whole)])
(folder / "stardust.sqlite3.gz").write_bytes(gzip.compress(whole.read_bytes()))
