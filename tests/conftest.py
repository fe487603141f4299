import fcntl
import gc
import shutil
import threading
from contextlib import ExitStack
from functools import partial

import pytest
from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection, connections, transaction

from stardust_mcp.audit import spool
from stardust_mcp.audit.models import Entry, Kind
from stardust_mcp.dispatch import registry
from stardust_mcp.fleet.connections import disconnect
from stardust_mcp.sdk import Action, Level, schema
from stardust_mcp.worker import scheduler as background
from tests.support.browser import PATIENCE_MS, chromium
from tests.support.commands import run_command
from tests.support.docker_engine import DockerEngine
from tests.support.machine import Machine
from tests.support.postgres import Postgres
from tests.support.programs import require
from tests.support.server import ADMIN_PASSWORD, Server
from tests.support.sshd import Sshd
from tests.support.systemd import Systemd

collect_ignore = ["vm"]  # `make test-vm` names it

_KEPT_TABLES = {"django_content_type", "auth_permission"}


def pytest_itemcollected(item):
    # Marked here, because the files in tests/released/ are never edited.
    opens_a_released_home = item.path.name == "test_released.py" and "survive" in item.name
    if "browser" in item.fixturenames or opens_a_released_home:
        item.add_marker("slow")
    if settings.TEST_POSTGRES_PORT and item.get_closest_marker("slow") and "db" not in item.fixturenames:
        item.add_marker(pytest.mark.skip(reason="It brings its own database or needs none, so the SQLite run has it"))


def pytest_collection_finish():
    gc.freeze()  # what is imported by now stays, so the garbage collector need not walk it again


def _migrate_or_copy(template):
    """The first test process migrates its SQLite database, and the others copy the result."""
    with template.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if template.exists():
            shutil.copyfile(template, connection.settings_dict["NAME"])
        else:
            call_command("migrate", verbosity=0)
            with connection.cursor() as cursor:
                cursor.execute("VACUUM INTO %s", [str(template)])


@pytest.fixture(scope="session")
def _sqlite_template(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    return (own if worker_id == "master" else own.parent) / "migrated.sqlite3"


@pytest.fixture(scope="session")
def django_db_setup(django_db_blocker, _sqlite_template):
    """A real database that threads and other processes share, so nothing here runs inside a test's transaction."""
    with ExitStack() as stack:
        if settings.TEST_POSTGRES_PORT:
            stack.enter_context(Postgres(settings.TEST_POSTGRES_PORT))
        stack.enter_context(django_db_blocker.unblock())
        if connection.vendor == "sqlite":
            _migrate_or_copy(_sqlite_template)
        else:
            call_command("migrate", verbosity=0)
        yield
        disconnect()
        connections.close_all()
        if connection.vendor == "postgresql":
            connection.close_pool()


@pytest.fixture
def db(django_db_setup):
    """Empty tables."""
    tables = {model._meta.db_table for model in apps.get_models(include_auto_created=True) if model._meta.managed}
    with transaction.atomic(), connection.cursor() as cursor:
        for table in tables - _KEPT_TABLES:
            cursor.execute(f'DELETE FROM "{table}"')


@pytest.fixture
def run(db, capsys, monkeypatch):
    """`run("token", "list")` is the command line, without a process of its own."""
    monkeypatch.setattr("stardust_mcp.core.cli.migrate_if_needed", lambda: None)
    monkeypatch.setattr("django.setup", lambda: None)  # a second one would bind the log to this test's stderr
    return partial(run_command, capsys)


@pytest.fixture
def new_machine(django_db_setup, _sqlite_template, tmp_path):
    """Makes a Machine with an empty database. If the tests run on SQLite, it is spared the migrations."""

    def make(name="home", **variables):
        machine = Machine(tmp_path / name, **variables)
        machine.home.mkdir()
        if _sqlite_template.exists():
            shutil.copyfile(_sqlite_template, machine.home / "stardust.sqlite3")
        return machine

    return make


@pytest.fixture(scope="session")
def _postgres_template(tmp_path_factory):
    with Postgres() as template:
        Machine(tmp_path_factory.mktemp("migrating"), DATABASE_URL=template.url).run("migrate")
        template.stop()
        yield template


@pytest.fixture
def own_postgres(_postgres_template):
    """A migrated and empty PostgreSQL, which the test may stop."""
    with Postgres(copy_of=_postgres_template) as started:
        yield started


@pytest.fixture
def worker(db):
    """The background worker, in a thread."""
    stop = threading.Event()
    thread = threading.Thread(target=background.run, args=[stop], kwargs={"grace": 0})
    thread.start()
    yield
    stop.set()
    thread.join()


@pytest.fixture(scope="session")
def _shared_server(django_db_setup):
    with Server("--no-worker") as server:
        yield server


@pytest.fixture
def server(_shared_server, db):
    """The real gunicorn, with two web workers, on the tests' database. Add `worker` for background work."""
    yield _shared_server
    _shared_server.settle()  # or a request of this test could write into the next one's tables


@pytest.fixture
def own_spool(monkeypatch, tmp_path):
    """For a test that looks at the audit's spool. The shared server would empty the usual one at any moment."""
    monkeypatch.setattr(spool, "folder", lambda: tmp_path / "audit-spool")


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    """Shared: a test that stops or freezes an sshd starts its own."""
    with Sshd(tmp_path_factory.mktemp("sshd")) as started:
        yield started


@pytest.fixture(scope="session")
def _engine():
    with DockerEngine() as engine:
        yield engine


@pytest.fixture
def engine(_engine):
    require("docker")
    _engine.reset()
    return _engine


@pytest.fixture
def systemd():
    with Systemd() as started:
        yield started


@pytest.fixture
def add_action(monkeypatch):
    """Registers a function of the call as an action."""

    def add(function, **declared):
        defaults = {"module": "system", "level": Level.READ, "input_schema": schema.params(), "__doc__": "A test."}
        members = defaults | declared | {"name": function.__name__, "run": lambda self, call: function(call)}
        monkeypatch.setitem(registry.actions, function.__name__, type(function.__name__, (Action,), members)())

    return add


@pytest.fixture
def admin_user(db, django_user_model):
    return django_user_model.objects.create_superuser("admin", password=ADMIN_PASSWORD)


@pytest.fixture
def admin_client(admin_user, client):
    client.force_login(admin_user, backend="django.contrib.auth.backends.ModelBackend")
    Entry.objects.filter(kind=Kind.SESSION).delete()  # so that a test finds only its own rows in the audit
    return client


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser, server, admin_user):
    """A Chromium page, logged in to the admin of `server`."""
    from django.contrib.auth.hashers import PBKDF2PasswordHasher

    admin_user.password = PBKDF2PasswordHasher().encode(ADMIN_PASSWORD, "test-salt", iterations=1)
    admin_user.save()
    with browser.new_context(base_url=server.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto("/")
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", ADMIN_PASSWORD)
        page.press("[name=password]", "Enter")
        page.wait_for_url("**/admin/")
        yield page
