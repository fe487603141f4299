"""Two ports, restarts, shared paths, a release command and verification, on one set."""

import os
import signal
from pathlib import Path

import pytest

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.gateway import proxies
from stardust_mcp.gateway.models import Proxy
from stardust_mcp.jobs.context import StepContext
from stardust_mcp.releases import versions
from tests.plans.site import NOTHING_FOUND, run, step
from tests.releases.archive_files import tar
from tests.releases.calls import reported, roll_out
from tests.releases.test_verification import BY_URL, checks, outcome, rejected
from tests.releases.test_zero_downtime import copies
from tests.support import rows
from tests.support.programs import eventually, free_port
from tests.support.traffic import route_to, upload

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("worker")]


def test_every_way_back_keeps_the_uploads_and_names_the_migration(open_shop, sshd, agent):
    shop = open_shop([rows.ssh_node(sshd)])
    uploads = Path(shop.installs[0].directory, "current/uploads")
    upload(shop, "one")
    roll_out(agent)
    uploads.mkdir()
    (uploads / "before").touch()
    keys = {"alternate_port": free_port(), "restart": "always", "shared_paths": ["uploads/"], "verify": BY_URL}
    shop.configure(**keys, release_command="touch uploads/migrated-$RELEASE_VERSION")

    upload(shop, "two", broken="")
    bad = roll_out(agent)
    assert (outcome(bad), copies(shop)) == (("rolled_back", "failed"), ["one"])
    assert "The release command had run, and is not undone." in bad["message"]

    upload(shop, "three")
    plan = run(agent, step("deploy_rollout", deploy_id="checkout"), NOTHING_FOUND)
    assert (plan["status"], copies(shop), list(rejected(agent))) == ("reverted", ["one"], ["3", "2"])
    assert "Step 1 (deploy_rollout) ran its release command" in plan["message"]
    assert "Nothing stays changed" not in plan["message"]

    assert (reported(agent), len(list(uploads.parents[1].glob("**/.supervisor")))) == ([("1", "healthy")], 1)
    assert {path.name for path in uploads.iterdir()} == {"before", "migrated-2", "migrated-3"}


def test_a_restart_does_not_hide_a_crash_from_a_verification(open_shop, agent, monkeypatch):
    shop, log = open_shop(restart="always", verify=BY_URL), StepContext.log
    upload(shop, "one")

    def log_and_crash(context, text):
        log(context, text)
        if text.startswith("> watch version"):
            os.kill(pid := shop.answers()[0]["pid"], signal.SIGKILL)
            eventually(lambda: (shop.answers()[0] or {}).get("pid", pid) != pid, 60)

    monkeypatch.setattr(StepContext, "log", log_and_crash)
    job = roll_out(agent)

    assert (outcome(job), list(rejected(agent))) == (("failed", "failed"), ["1"])
    assert "It has crashed on web-1" in checks(job)["health"]["message"]


def test_a_version_that_keeps_crashing_is_rejected(open_shop, agent):
    shop = open_shop(start_command="sh run", health_check="false", restart="always")
    versions.upload(SYSTEM, shop.deploy, tar(("run", "exit 1")))

    roll_out(agent)

    assert "It keeps ending on web-1" in rejected(agent)["1"]


def test_a_change_of_port_names_a_proxy_that_fell_silent_before_it(open_shop, agent):
    shop = open_shop(alternate_port=free_port())
    route_to(shop)
    upload(shop, "one")
    roll_out(agent)
    proxies.note_poll("127.0.0.1", 0, 0)
    Proxy.objects.update(last_time="2020-01-01T00:00Z")

    job = roll_out(agent)

    assert job["status"] == "succeeded"
    assert "the proxy at 127.0.0.1 has stopped polling" in job["message"]
    assert f"knows only port {shop.installs[0].port}" in job["message"]
