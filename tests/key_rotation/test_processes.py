"""Rotations in homes of their own, beside real servers."""

import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest
from django.conf import settings

from stardust_mcp import home
from stardust_mcp.core.secret_keys import Key
from stardust_mcp.fleet import ssh_key
from tests.key_rotation import stored
from tests.released.test_released import RELEASES, as_its_home
from tests.support.agent import Agent
from tests.support.load import Load, post
from tests.support.machine import Machine
from tests.support.postgres import Postgres
from tests.support.server import ROOT, environment
from tests.support.world import World

pytestmark = pytest.mark.slow

RELEASE = RELEASES[0]
FACTS = json.loads((RELEASE / "facts.json").read_text())
ROTATE = ("secret-key", "rotate")


def config_of(server):
    config = {"Authorization": f"Bearer {FACTS['app_secret']}"}
    return httpx2.get(f"{server.url}/api/v1/config", headers=config, trust_env=False, timeout=60).text


def test_a_kill_at_any_point_leaves_everything_readable_and_the_next_run_finishes(run, new_machine, tmp_path):
    World(Agent.with_everything())
    assert run("backup", tmp_path / "backup.zip").code == 0
    with ExitStack() as stack:
        url = stack.enter_context(Postgres()).url if settings.TEST_POSTGRES_PORT else ""
        here = new_machine(DATABASE_URL=url)
        here.run("restore", tmp_path / "backup.zip")
        argv = [sys.executable, "-m", "tests.key_rotation.kill_everywhere", "9"]
        done = subprocess.run(
            argv, cwd=ROOT, env=environment(**here.variables), capture_output=True, text=True, check=False
        )

    assert done.returncode == 0, done.stderr
    print(done.stdout)
    assert {"os.rename secret_key.draft", "os.remove secret_key.old"} < set(done.stdout.splitlines())


def test_a_released_home_is_rotated_under_load_by_two_commands_at_once(tmp_path):
    here = Machine(tmp_path / "home", STARDUST_DATABASE_TIMEOUT=3)
    as_its_home(RELEASE, here)
    former = Key((here.home / "secret_key").read_text())
    secret = here.issue()
    with here.serve("--workers", "1", STARDUST_DATABASE_TIMEOUT=5) as server, ThreadPoolExecutor() as threads:
        with Load(server, secret, 1) as load:
            load.wait_for_more()
            runs = sorted(threads.map(lambda _: here.attempt(*ROTATE), range(2)), key=lambda run: run.returncode)
            load.wait_for_more()
        assert [run.returncode for run in runs] == [0, 1], runs
        assert ("no restart" in runs[0].stderr, "Another rotation" in runs[1].stderr) == (True, True)
        assert (load.errors, load.broken, "a stored password" in config_of(server)) == ([], 0, True)

    here.run("audit", "verify", "--head", FACTS["audit_head"])
    assert sorted(path.name for path in here.home.glob("secret_key*")) == ["secret_key", "secret_key.lock"]
    assert (here.home / "secret_key").stat().st_mode & 0o777 == 0o600
    assert not any(stored.opens(former, path.read_bytes().decode("latin-1")) for path in here.home.glob("*.sqlite3*"))


def test_several_machines_restore_an_older_backup_and_rotate_once_all_have_the_new_key(tmp_path):
    with zipfile.ZipFile(RELEASE / "backup.zip") as backup:
        former = backup.read("secret_key").decode()
    with Postgres() as postgres:

        def machine(name, key, **variables):
            return Machine(tmp_path / name, DATABASE_URL=postgres.url, STARDUST_SECRET_KEY=key, **variables)

        shell = machine("shell", "the new key", STARDUST_OLD_SECRET_KEYS=f" unused ,\r\n{former},")
        assert "run `stardust-mcp secret-key rotate`" in shell.attempt("restore", RELEASE / "backup.zip").stderr
        web = ("--no-worker", "--workers", "1")
        with machine("web", former, STARDUST_NEXT_SECRET_KEY="the new key").serve(*web) as server:
            assert post(server, FACTS["token"], "node_search", keyword="")[0] == 200
            assert "another secret key is running, on 127.0.0.1" in shell.attempt(*ROTATE).stderr
        with machine("web", "the new key", STARDUST_OLD_SECRET_KEYS=former).serve(*web) as server:
            assert "a stored password" in config_of(server)
            shell.run(*ROTATE)
            assert "a stored password" in config_of(server)
        machine("shell", "the new key").run("audit", "verify", "--head", FACTS["audit_head"])


def test_backups_from_before_and_during_a_rotation_restore(run, new_machine, tmp_path):
    ssh_key.public_key()
    run("mcp", "enable")
    head = run("audit", "verify").out.strip()
    assert run("backup", tmp_path / "before.zip").code == 0
    begun, finished, earlier = map(new_machine, ["begun", "finished", "earlier"])
    begun.run("restore", tmp_path / "before.zip")
    home.store_old_keys(begun.home, [settings.SECRET_KEY])
    home.store_secret_key(begun.home, "the new key")
    begun.run("backup", tmp_path / "during.zip")

    finished.run("restore", tmp_path / "during.zip")
    finished.run(*ROTATE)
    finished.run("audit", "verify", "--head", head)
    assert (home.stored_secret_key(finished.home), home.stored_old_keys(finished.home)) == ("the new key", [])

    home.store_secret_key(earlier.home, "the new key")
    earlier.run("restore", tmp_path / "before.zip")
    earlier.run("audit", "verify", "--head", head)
    assert home.stored_secret_key(earlier.home) == settings.SECRET_KEY
