import subprocess
from dataclasses import replace

import pytest

from stardust_mcp.configs.published import Environment
from stardust_mcp.releases.models import Install
from stardust_mcp.releases.node import layout
from stardust_mcp.remote.shell import sh
from tests.releases.calls import publish, roll_out, upload
from tests.support.programs import require


@pytest.mark.parametrize("shell", ["bash", "dash", "busybox"])
def test_the_app_gets_uid_whichever_shell_sh_is(shop, tmp_path, shell):
    (tmp_path / "sh").symlink_to(require(shell))
    launch = replace(shop.installs[0].configured, folder=str(tmp_path))
    (tmp_path / "env").write_bytes(layout.environment_file(launch, Environment(1, {"UID": "u-7"}), "1"))
    script = layout.in_release(launch, sh("exec env")).text.replace("/bin/sh", str(tmp_path / "sh"))

    printed = subprocess.run([tmp_path / "sh", "-c", script], capture_output=True, text=True).stdout.splitlines()

    assert [line for line in printed if line.startswith(("UID=", "EUID="))] == ["UID=u-7"]


@pytest.mark.parametrize("key", ["PORT", "RELEASE_VERSION", "PPID", "RANDOM"])
def test_a_new_key_that_would_not_reach_the_app_is_refused_by_name(shop, agent, key):
    assert agent.refusal("config_set", app_id="checkout", configs={key: "1"}).message.startswith(f"{key} is ")


def test_such_a_key_that_is_stored_already_can_be_edited_and_is_named_at_a_start(shop, worker, agent):
    Install.objects.update(port=None)
    publish(agent, PORT="1")
    Install.objects.update(port=shop.installs[0].port)
    publish(agent, PORT="2")
    upload(shop, "one")

    job = roll_out(agent)

    assert job["status"] == "succeeded"
    assert "may not reach the app: PORT is set to the target's port" in job["steps"][0]["message"]
