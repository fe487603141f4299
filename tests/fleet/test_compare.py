"""node_compare. The nodes share this machine, so the same path leads each to a file in its own home."""

import hashlib
import os
import re
import socket
from contextlib import ExitStack

import pytest

from stardust_mcp.comparison import groups, reading
from stardust_mcp.remote.snapshots import MAX_BYTES
from tests.support import rows, stand_ins
from tests.support.agent import Agent
from tests.support.listener import closed_port
from tests.support.sshd import Sshd

PATH = "/proc/self/cwd/etc/app.conf"
CONFIG = b"workers = 4\npassword = first-secret\ntimeout = 30\n"
KEY = b"-----BEGIN PRIVATE KEY-----\n%s\n-----END PRIVATE KEY-----\n"


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """The last has only BusyBox."""
    with ExitStack() as stack:
        folders = [tmp_path_factory.mktemp("host") for _ in range(3)]
        paths = [os.environ["PATH"], os.environ["PATH"], stand_ins.busybox(folders[2] / "busybox")]
        yield [
            stack.enter_context(Sshd(folder, env={"PATH": f"{folder}/home/bin:{path}"}))
            for folder, path in zip(folders, paths, strict=True)
        ]


@pytest.fixture
def nodes(db, hosts, tmp_path):
    made = []
    for number, host in enumerate(hosts, 1):
        for name in ("etc", "bin"):
            (tmp_path / f"{name}{number}").mkdir()
            (host.home / name).unlink(missing_ok=True)
            (host.home / name).symlink_to(tmp_path / f"{name}{number}")
        node = rows.ssh_node(host, f"web-{number}", tags=["web"], readable_paths=[str(host.home / "etc")])
        node.file, node.programs = host.home / "etc/app.conf", host.home / "bin"
        made.append(node)
    return made


@pytest.fixture
def compare(nodes):
    """Gives each node its content, None for no file."""
    agent = Agent(rows.project())

    def compare(*contents, **params):
        for node, content in zip(nodes, contents, strict=False):
            node.file.unlink(missing_ok=True)
            if content is not None:
                node.file.write_bytes(content)
        return agent.invoke("node_compare", tag="web", **({} if "what" in params else {"path": PATH}) | params)

    return compare


def changed_lines(group):
    return [line for line in group["diff"].splitlines()[2:] if line[0] in "+-"]


def test_the_odd_node_has_a_diff_against_the_largest_group(compare, nodes):
    report = compare(CONFIG.replace(b"= 30", b"= 3"), CONFIG, CONFIG)
    assert report["groups"] == [
        {"node_ids": [nodes[1].pk, nodes[2].pk], "diff": "", "note": None},
        {
            "node_ids": [nodes[0].pk],
            "diff": "--- web-2\n+++ web-1\n@@ -1,3 +1,3 @@\n workers = 4\n password = [MASKED]\n"
            "-timeout = 30\n+timeout = 3\n",
            "note": None,
        },
    ]
    assert compare(CONFIG, CONFIG, CONFIG)["message"] == "All 3 nodes are equal."


@pytest.mark.parametrize(
    ("usual", "odd", "line"),
    [
        (CONFIG, CONFIG.replace(b"first-secret", b"the-other-secret"), "password = [MASKED]"),
        (KEY % b"secret\nAAAA", KEY % b"secret\nBBBB\nCCCC", "[MASKED]"),
    ],
)
def test_a_difference_in_a_masked_value_is_told_without_it(compare, usual, odd, line):
    report = compare(usual, usual, odd)
    assert changed_lines(report["groups"][1]) == [f"-{line}", f"+{line}"]
    assert "A masked value differs" in report["groups"][1]["note"]
    assert not re.search(f"secret|BBBB|[0-9a-f]{{12}}|\\b{len(odd)}\\b", str(report["groups"][1]["diff"]))
    assert hashlib.sha256(odd).hexdigest()[:8] not in str(report)


def test_a_guess_written_with_file_edit_is_not_confirmed(compare, nodes, worker):
    guesser = nodes[2]
    guesser.writable_paths = [{"path": str(guesser.file.parent)}]
    guesser.save()
    compare(CONFIG, CONFIG, CONFIG.replace(b"first", b"own"))
    agent, answers = Agent(guesser, level="operate"), []
    for guess in ("wrong-secret", "first-secret"):
        edit = {"old": "password = [MASKED]", "new": f"password = {guess}"}
        edited = agent.invoke("file_edit", node_id=guesser.pk, path=str(guesser.file), edits=[edit])
        assert edited["status"] == "succeeded"
        answers.append(compare())
    assert guesser.file.read_bytes() == CONFIG
    assert answers[0] == answers[1]
    assert "were not compared" in answers[0]["groups"][1]["note"]


@pytest.mark.parametrize(
    ("odd", "note"),
    [
        (None, "The file does not exist."),
        (CONFIG.replace(b"\n", b"\r\n"), "It has CRLF line endings, and the first group has LF line endings."),
        (b"\xef\xbb\xbf" + CONFIG, "It has a byte order mark, and the first group has no byte order mark."),
        (CONFIG.decode().encode("utf-16"), "The file has 100 bytes and is binary, or UTF-16, so it has no diff."),
    ],
)
def test_what_a_diff_cannot_show_is_said(compare, odd, note):
    group = compare(CONFIG, CONFIG, odd)["groups"][1]
    assert (group["diff"], group["note"]) == ("", note)


def test_huge_files_are_compared_to_their_last_byte(compare, nodes):
    huge = b"x" * (2 * MAX_BYTES)
    first, other = compare(huge + b"a", huge + b"b", huge + b"a")["groups"]
    assert (first["node_ids"], "larger than 1 MiB" in other["note"]) == ([nodes[0].pk, nodes[2].pk], True)


def test_a_file_that_most_nodes_lack_is_shown_whole(compare):
    assert changed_lines(compare(None, None, b"caf\xe9\n")["groups"][1])[0].startswith("+caf")
    assert compare(None, None, None)["message"] == "The file exists on no node that was read."


def test_limits_are_named_where_they_cut(compare, monkeypatch):
    files = [b"".join(b"%d %d\n" % (node, line) for line in range(500)) for node in range(3)]
    monkeypatch.setattr(groups, "MAX_DIFFS", 1)
    report = compare(*files, max_bytes=1024)
    _, cut, last = report["groups"]
    assert (1000 < len(cut["diff"]) <= 1024, "Raise max_bytes" in cut["note"]) == (True, True)
    assert (last["diff"], "Select fewer nodes" in last["note"], "no majority" in report["message"]) == ("", True, True)
    monkeypatch.setattr(reading, "MAX_TOTAL_BYTES", 2 * len(files[0]))
    assert sum("Compare fewer nodes" in (node["error"] or "") for node in compare()["nodes"]) == 1


def test_a_node_that_is_down_spoils_nothing(compare, hosts):
    rows.ssh_node(hosts[0], "web-4", tags=["web"], port=closed_port())
    report = compare(CONFIG, CONFIG, CONFIG)
    assert report["message"] == "All 3 nodes are equal. 1 more could not be read: see nodes."
    assert [node["status"] for node in report["nodes"]] == ["ok", "ok", "ok", "unreachable"]


def test_a_path_outside_needs_shell_whether_or_not_it_exists(compare, nodes, tmp_path):
    (tmp_path / "private").write_text("private words\n")
    reader, admin = Agent(rows.project()), Agent(rows.project(), level="shell")
    for name in ("private", "absent"):
        assert reader.refusal("node_compare", tag="web", path=str(tmp_path / name)).error["required_level"] == "shell"
    nodes[2].file.symlink_to(tmp_path / "private")
    report = compare(CONFIG, CONFIG)
    assert ("outside the readable_paths" in report["nodes"][2]["error"], "private w" in str(report)) == (True, False)
    assert "+private words" in admin.invoke("node_compare", tag="web", path=PATH)["groups"][1]["diff"]


@pytest.mark.parametrize("params", [{}, {"path": "/a", "what": "ports"}, {"path": "etc/a"}, {"path": "/a\0"}])
def test_bad_input_is_refused(nodes, params):
    assert Agent(rows.project()).refusal("node_compare", tag="web", **params).kind == "invalid_params"


def test_packages_are_compared_in_any_order_and_a_missing_tool_is_named(compare, nodes):
    stand_ins.install(nodes[0].programs, "dpkg-query", "echo 'ii nginx 1.22\nhi zlib 1\nrc removed 1'")
    stand_ins.install(nodes[1].programs, "dpkg-query", "echo 'ii zlib 1\nii nginx 1.24'")
    report = compare(what="packages")
    assert changed_lines(report["groups"][1]) == ["-nginx 1.22", "+nginx 1.24"]
    assert "None of dpkg, rpm" in report["nodes"][2]["error"]


def test_units_are_compared_by_their_state(compare, nodes, systemd):
    systemd.add_failed("mail")
    systemd.install(nodes[0].programs)
    answers = (
        "case $1 in list-units) echo 'mail.service loaded active running';; *) echo 'mail.service static -';; esac"
    )
    stand_ins.install(nodes[1].programs, "systemctl", answers)
    report = compare(what="units")
    assert changed_lines(report["groups"][1]) == ["-mail.service static failed", "+mail.service static active"]
    assert "systemd is not running" in report["nodes"][2]["error"]


def test_ports_are_compared_without_pids_and_own_addresses(compare, nodes):
    for number, node in enumerate(nodes[:2]):
        lines = f'tcp LISTEN 0 511 192.0.2.{number}:80 0.0.0.0:* users:(("nginx",pid=7{number},fd=6))'
        stand_ins.install(node.programs, "ss", f"echo '{lines}\nudp UNCONN 0 0 0.0.0.0:4000{number} 0.0.0.0:*'")
    with socket.create_server(("127.0.0.1", 0)) as server:
        first, real = compare(what="ports", max_bytes=1 << 20)["groups"]
        assert f"+tcp {server.getsockname()[1]} on 127.0.0.1" in real["diff"]
    assert (len(first["node_ids"]), "-tcp 80 on one IPv4 address nginx" in changed_lines(real)) == (2, True)


def test_one_system_reads_the_same_through_gnu_and_busybox(compare, nodes):
    stand_ins.install(nodes[0].programs, "uname", f"echo Linux other 2.6.32 {os.uname().machine}")
    assert changed_lines(compare(what="system")["groups"][1]) == [f"-kernel {os.uname().release}", "+kernel 2.6.32"]
