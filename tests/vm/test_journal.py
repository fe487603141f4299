import pytest

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.logs import Unit, logs


@pytest.fixture(scope="module")
def chatty(_vm):
    _vm.write("/tmp/lines", "".join(f"line {n}\n" for n in range(1, 501)) + f"long {'x' * 6000}\n50%\r100%\n")
    _vm.add_unit(
        "chatty",
        "Type=oneshot",
        "LogLevelMax=notice",
        "SyslogLevel=notice",
        "ExecStart=sh -c 'cat /tmp/lines; sleep 5'",
    )
    _vm.run("systemctl start chatty && journalctl --sync")
    return Unit("chatty")


def messages(log):
    return [line.partition("]: ")[2] for line in log.text.removesuffix("\n").split("\n")]


@pytest.mark.parametrize("since", ["", "1h", "2020-01-01T00:00:00Z"])
def test_the_last_lines_are_shown_whatever_they_hold(connector, deploy, chatty, since):
    last, long, progress = messages(logs(connector, deploy, chatty, lines=3, since=since, timeout=120))
    assert (last, long) == ("line 500", f"long {'x' * 6000}")
    assert progress == "50%\r100%"


def test_grep_finds_early_and_long_lines(connector, deploy, chatty):
    assert messages(logs(connector, deploy, chatty, lines=1, grep="line 17", timeout=120)) == ["line 179"]
    assert logs(connector, deploy, chatty, lines=1, grep="xxxx", since="1h", timeout=120).lines == 1


def test_a_time_with_no_entries_is_empty(connector, deploy, chatty):
    assert logs(connector, deploy, chatty, since="2100-01-01", timeout=120).text == ""


def test_a_user_outside_the_group_is_told_so_and_can_use_sudo(connector, vm, chatty):
    try:
        said = logs(connector, vm.target("other"), chatty, timeout=120).note
    except Failed as failure:  # journalctl fails only if the user has no journal of their own yet
        said = failure.message
    assert "systemd-journal" in said

    vm.write("/etc/sudoers.d/other", "other ALL=(root) NOPASSWD: /usr/bin/journalctl\n")
    assert logs(connector, vm.target("other", sudo=True), chatty, lines=3, timeout=120).lines == 3
