"""An app that 0.1.0 installed, and that still runs, meets the keys for releases without downtime."""

import json
import os
import shlex
import signal
import sys
from contextlib import suppress

import pytest

from tests.support import traffic
from tests.support.load import post
from tests.support.machine import Machine
from tests.support.processes import alive
from tests.support.programs import free_port
from tests.support.server import Server
from tests.support.traefik import Traefik
from tests.upgrade.released_home import ReleasedMachine, check_out

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "app"
    for file in tmp_path.glob("app/**/app.pid"):
        with suppress(ProcessLookupError):
            os.kill(int(file.read_text()), signal.SIGKILL)


def upload(machine, edition):
    archive = machine.home / f"{edition}.tar.gz"
    archive.write_bytes(traffic.archive(edition).read())
    machine.run("deploy", "upload", "checkout", archive)


def test_a_rollout_takes_it_over_with_its_files_and_drops_no_request(tmp_path, folder):
    old, new = ReleasedMachine(check_out(tmp_path / "release"), tmp_path / "home"), Machine(tmp_path / "home")
    deploy = {
        "name": "checkout",
        "start_command": f"{shlex.quote(sys.executable)} -S server.py",
        "directory": str(folder),
        "port": free_port(),
        "health_check": "http://127.0.0.1:{port}/health",
        "service": "checkout-api",
        "targets": ["web"],
    }
    old.apply(
        projects=[{"name": "shop"}],
        nodes=[{"name": "web", "project": "shop", "kind": "local"}],
        apps=[{"name": "checkout", "project": "shop"}],
        deploys=[deploy],
        clusters=[{"name": "checkout", "project": "shop", "service": "checkout-api"}],
        routes=[{"name": "checkout", "cluster": "checkout"}],
    )
    old.run("mcp", "enable")
    token, secret = old.issue(), old.run("gateway", "issue-secret")
    upload(old, "one")

    def roll_out(server):
        job = post(server, token, "deploy_rollout", deploy_id="checkout", timeout=100)[1]
        assert job["status"] == "succeeded", job

    with Server("--workers", "1", checkout=old.checkout, **old.variables) as server:
        roll_out(server)
    old_pid = int((folder / "app.pid").read_text())
    (folder / "current/uploads").mkdir()
    (folder / "current/uploads/photo").write_text("a photo")
    keys = {"alternate_port": free_port(), "drain_seconds": 2, "shared_paths": ["uploads/"]}
    new.apply(deploys=[deploy | keys | {"release_command": "cp uploads/photo uploads/thumbnail"}])
    upload(new, "two")

    with new.serve("--workers", "1") as server, Traefik(tmp_path / "traefik", server, secret=secret) as traefik:
        with traffic.Customers(traefik) as customers:
            roll_out(server)
        assert json.loads(traefik.ask().text)["edition"] == "two"

    assert (customers.failures, alive(old_pid)) == ([], False)
    assert (folder / "current/edition").read_text() == "two"
    assert {file.name: file.read_text() for file in (folder / "current/uploads").iterdir()} == {
        "photo": "a photo",
        "thumbnail": "a photo",
    }
