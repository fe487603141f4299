import json
import re
import stat
import zipfile
from contextlib import ExitStack

import pytest
from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from stardust_mcp.catalog.models import App
from stardust_mcp.changes.models import Change
from stardust_mcp.fleet.models import Node
from tests.support import rows
from tests.support.agent import Agent
from tests.support.load import Load, post
from tests.support.postgres import Postgres
from tests.support.server import manage
from tests.support.world import World

# What a backup or a restore itself changes.
UNSTEADY = {"audit_entry", "access_usage", "access_approval", "fleet_command", "catalog_instancecommand"}


def tables_in(path):
    with zipfile.ZipFile(path) as backup:
        names = [name for name in backup.namelist() if name.startswith("tables/")]
        return {name[7:-6]: list(map(json.loads, backup.read(name).splitlines())) for name in names}


@pytest.fixture
def backup(run, tmp_path):
    Agent(rows.local_node())
    assert run("backup", tmp_path / "backup.zip").code == 0
    return tmp_path / "backup.zip"


@pytest.mark.slow
@pytest.mark.parametrize("into", ["sqlite", "postgresql"])
def test_a_backup_made_under_load_restores_whole(server, machine, tmp_path, into):
    agent = Agent.with_everything(rate=0)
    world = World(agent)
    archive = default_storage.save("1/archive.tar", ContentFile(bytes(range(256))))
    deleted = rows.local_node("deleted")
    deleted_id = deleted.pk
    deleted.delete()
    with Load(server, agent.secret, 2) as load:
        load.wait_for_more()
        answered_before = set(load.answered)
        assert manage("backup", tmp_path / "first.zip").returncode == 0
    assert (load.errors, load.broken, stat.S_IMODE((tmp_path / "first.zip").stat().st_mode)) == ([], 0, 0o600)

    with ExitStack() as stack:
        new = machine(DATABASE_URL=stack.enter_context(Postgres()).url if into == "postgresql" else "")
        new.run("restore", tmp_path / "first.zip")
        new.run("backup", tmp_path / "second.zip")
        new.run("audit", "verify")
        new.apply(nodes=[{"name": "newcomer", "kind": "local"}])
        restored = stack.enter_context(new.serve("--no-worker", "--workers", "1"))

        def call(action, **params):
            return post(restored, agent.secret, action, **params)[1]

        assert call("config_get", app_id=world[App].pk) == agent.invoke("config_get", app_id=world[App].pk)
        change = {"change_id": world[Change].pk}
        assert call("change_get", **change) == agent.invoke("change_get", **change)
        assert call("node_search", keyword="newcomer")["records"][0]["id"] > deleted_id
        assert call("node_get_command", command_id=world[Node].commands.get().pk)["status"] == "unknown"

    first, second = tables_in(tmp_path / "first.zip"), tables_in(tmp_path / "second.zip")
    assert {name for name in first if first[name] != second[name]} <= UNSTEADY
    assert second["audit_entry"][: len(first["audit_entry"])] == first["audit_entry"]
    assert answered_before <= set(re.findall(r"call-\d+", json.dumps(first["audit_entry"])))
    assert "a stored password" not in json.dumps(first)
    assert (new.home / "archives" / archive).read_bytes() == bytes(range(256))


def test_nothing_is_overwritten(run, backup):
    content = backup.read_bytes()
    assert "exists already" in run("backup", backup).err
    assert "holds data" in run("restore", backup).err
    assert (backup.read_bytes(), Node.objects.count()) == (content, 1)


@pytest.mark.slow
def test_a_damaged_backup_is_refused_and_the_whole_one_then_restores(backup, machine, tmp_path):
    with zipfile.ZipFile(backup) as whole, zipfile.ZipFile(tmp_path / "damaged.zip", "w") as damaged:
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name)[: -9 if "fleet_node" in name else None])
    new = machine()
    refused = new.attempt("restore", tmp_path / "damaged.zip")
    assert (refused.returncode, refused.stderr.count("\n"), "not a whole backup" in refused.stderr) == (1, 1, True)
    new.run("restore", backup)


def test_a_key_from_the_environment_is_left_out_and_asked_for(run, machine, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("STARDUST_SECRET_KEY", settings.SECRET_KEY)
        assert run("backup", tmp_path / "backup.zip").code == 0
    assert "secret_key" not in zipfile.ZipFile(tmp_path / "backup.zip").namelist()
    assert "Set STARDUST_SECRET_KEY" in machine().attempt("restore", tmp_path / "backup.zip").stderr
