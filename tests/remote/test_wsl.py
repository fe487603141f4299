from dataclasses import replace

import pytest

from stardust_mcp.remote.connector import Unreachable
from stardust_mcp.remote.shell import sh
from stardust_mcp.remote.target import Channel, Kind
from tests.support import stand_ins
from tests.support.programs import free_port


@pytest.fixture
def windows(fresh, tmp_path):
    return fresh(wsl_executable=str(stand_ins.wsl(tmp_path, "Ubuntu")))


@pytest.fixture
def ubuntu(sshd):
    return sshd.target(kind=Kind.WSL, distro="Ubuntu", channel=Channel.WSL)


def test_the_script_runs_in_the_distribution(windows, ubuntu, tmp_path):
    done = windows.run(replace(ubuntu, user="me"), sh("echo $WSL_UTF8"), timeout=30)
    assert (done.channel, done.stdout.text) == ("wsl", "1\n")
    assert stand_ins.calls(tmp_path, "wsl.exe") == ["-d Ubuntu -u me -- sh -s"]


def test_a_complaint_in_utf_16_is_readable(windows, ubuntu):
    with pytest.raises(Unreachable, match="There is no distribution with the supplied name"):
        windows.run(replace(ubuntu, distro="Debian"), sh("true"), timeout=30)


def test_a_cold_start_does_not_count_against_the_call(fresh, ubuntu, tmp_path):
    slow = fresh(wsl_executable=str(stand_ins.wsl(tmp_path, "Ubuntu", start_seconds=4.1)))
    assert slow.run(ubuntu, sh("true"), timeout=4).ok


def test_auto_falls_back_only_when_ssh_did_not_start_the_script(windows, ubuntu, tmp_path):
    auto = replace(ubuntu, channel=Channel.AUTO)
    assert windows.run(auto, sh("exit 255"), timeout=30).channel == "ssh"
    assert stand_ins.calls(tmp_path, "wsl.exe") == []
    assert windows.run(replace(auto, port=free_port()), sh("true"), timeout=30).channel == "wsl"


def test_the_ssh_channel_never_falls_back(windows, ubuntu):
    with pytest.raises(Unreachable):
        windows.run(replace(ubuntu, channel=Channel.SSH, port=free_port()), sh("true"), timeout=30)
