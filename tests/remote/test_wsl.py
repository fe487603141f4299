from dataclasses import replace
from types import SimpleNamespace

import pytest

from stardust_mcp.remote import child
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


@pytest.mark.slow
def test_a_cold_start_does_not_count_against_the_call(fresh, ubuntu, tmp_path):
    slow = fresh(wsl_executable=str(stand_ins.wsl(tmp_path, "Ubuntu", start_seconds=4.1)))
    assert slow.run(ubuntu, sh("true"), timeout=4).ok


def test_auto_falls_back_only_when_ssh_did_not_start_the_script(windows, ubuntu, tmp_path, programs):
    stand_ins.install(programs, "wslpath", "echo //wsl.localhost/Ubuntu/")
    auto = replace(ubuntu, channel=Channel.AUTO)
    assert windows.run(auto, sh("exit 255"), timeout=30).channel == "ssh"
    assert stand_ins.calls(tmp_path, "wsl.exe") == []
    assert windows.run(replace(auto, port=free_port()), sh("true"), timeout=30).channel == "wsl"


def test_the_ssh_channel_never_falls_back(windows, ubuntu):
    with pytest.raises(Unreachable):
        windows.run(replace(ubuntu, channel=Channel.SSH, port=free_port()), sh("true"), timeout=30)


@pytest.mark.parametrize(
    ("root", "channel"), [("//wsl$/ubuntu/", "ssh"), ("//wsl.localhost/Debian/", "wsl"), ("", "wsl")]
)
def test_auto_uses_sshd_only_if_it_is_the_named_distributions(windows, ubuntu, programs, root, channel):
    stand_ins.install(programs, "wslpath", f"echo '{root}'")
    assert windows.run(replace(ubuntu, channel=Channel.AUTO), sh("true"), timeout=30).channel == channel


def test_the_ssh_channel_refuses_only_a_distribution_that_is_known_to_be_another(windows, ubuntu, programs, tmp_path):
    by_ssh = replace(ubuntu, channel=Channel.SSH)
    assert windows.run(by_ssh, sh("true"), timeout=30).ok
    stand_ins.install(programs, "wslpath", "echo //wsl.localhost/Debian/")
    with pytest.raises(Unreachable, match="belongs to Debian, not to Ubuntu"):
        windows.run(by_ssh, sh("touch @m@", m=str(tmp_path / "marker")), timeout=30)
    assert not (tmp_path / "marker").exists()


def test_a_script_starts_at_home_as_it_does_over_ssh(windows, ubuntu, tmp_path):
    assert windows.run(ubuntu, sh("pwd"), timeout=30).stdout.text == f"{tmp_path}\n"


def test_ssh_on_windows_gets_programdata_though_the_client_withheld_it(monkeypatch):
    monkeypatch.setenv("SYSTEMDRIVE", "D:")
    monkeypatch.setattr(child, "sys", SimpleNamespace(platform="win32"))
    assert child.environment({})["PROGRAMDATA"] == r"D:\ProgramData"
    monkeypatch.setenv("PROGRAMDATA", r"E:\Data")
    assert child.environment({})["PROGRAMDATA"] == r"E:\Data"
