"""What each release stored opens whole: its SQLite home, and its backup. The secrets in there guard nothing else."""

import gzip
import hashlib
import json
import urllib.request
import zipfile
from pathlib import Path

import pytest

from tests.support.load import post
from tests.support.machine import Machine

RELEASES = [path.parent for path in sorted(Path(__file__).parent.glob("*/backup.zip"))]


def as_its_home(release, machine):
    with zipfile.ZipFile(release / "backup.zip") as backup:
        backup.extractall(machine.home, [name for name in backup.namelist() if name.startswith(("secret", "archives"))])
    (machine.home / "stardust.sqlite3").write_bytes(gzip.decompress((release / "stardust.sqlite3.gz").read_bytes()))


def from_its_backup(release, machine):
    machine.run("restore", release / "backup.zip")


def keys_in(backup):
    """Each row's table and first column, which is its id in all but a few."""
    with zipfile.ZipFile(backup) as file:
        tables = [name for name in file.namelist() if name.startswith("tables/")]
        return {(name, json.loads(row)[0]) for name in tables for row in file.read(name).splitlines()[1:]}


@pytest.mark.parametrize("bring", [as_its_home, from_its_backup])
@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_rows_credentials_secrets_archives_and_the_chain_survive(release, bring, tmp_path):
    facts, here = json.loads((release / "facts.json").read_text()), Machine(tmp_path / "home")
    bring(release, here)

    here.run("backup", tmp_path / "now.zip")
    assert keys_in(release / "backup.zip") <= keys_in(tmp_path / "now.zip")
    here.run("audit", "verify", "--head", facts["audit_head"])
    name, digest = facts["archive"]
    assert hashlib.sha256((here.home / "archives" / name).read_bytes()).hexdigest() == digest
    with here.serve("--no-worker", "--workers", "1") as server:
        assert post(server, facts["token"], "deploy_list_versions", deploy_id="zebra-deploy")[1]["total"] == 3
        pull = urllib.request.Request(f"{server.url}/api/v1/config")
        pull.add_header("Authorization", f"Bearer {facts['app_secret']}")
        with urllib.request.urlopen(pull, timeout=60) as config:
            assert b"a stored password" in config.read()
