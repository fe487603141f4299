import base64
import io
import os
import random
import subprocess
import threading
from dataclasses import replace

import pytest

from stardust_mcp.protocol.failures import Failed, InvalidParams
from stardust_mcp.remote import transfer
from stardust_mcp.remote.confinement import OutsideReadablePaths
from stardust_mcp.remote.connector import Connector
from tests.support import stand_ins
from tests.support.programs import require

AWKWARD = [
    "-rf",
    "two words",
    'it\'s "q" $(touch pwned) `id`;*',
    "line\nbreak\n",
    "星尘 -> é",
    ".hidden",
    "..dots",
    "a\\b",
]
BINARY = random.Random(2).randbytes(300_000)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def files(call):
    return lambda target, operation, path, **more: call(
        "files", target, operation=operation, remotePath=str(path), **more
    )


def test_a_listing_keeps_awkward_names_and_tells_types_apart(files, userland, folder):
    for name in AWKWARD:
        (folder / name).write_text("12345")
    (folder / "sub").mkdir()
    (folder / "broken link").symlink_to("no\nwhere")
    os.mkfifo(folder / "fifo")
    entries = {entry["name"]: entry for entry in files(userland, "list", folder).data["entries"]}
    types = {**dict.fromkeys(AWKWARD, "file"), "sub": "dir", "broken link": "link", "fifo": "other"}
    assert {name: entry["type"] for name, entry in entries.items()} == types
    assert entries["broken link"]["linkTarget"] == "no\nwhere"
    assert (entries["-rf"]["sizeBytes"], entries["-rf"]["owner"]) == (5, userland.user)


@pytest.mark.parametrize(("count", "truncated"), [(0, False), (2000, False), (2003, True)])
def test_a_listing_stops_at_two_thousand(files, box, folder, count, truncated):
    for n in range(count):
        (folder / str(n)).touch()
    data = files(box, "list", folder).data
    assert (len(data["entries"]), data["truncated"]) == (min(count, 2000), truncated)


@pytest.mark.parametrize(
    ("operation", "name", "cause"),
    [("list", "none", "no such folder"), ("list", "fifo", "not a folder"), ("read", "fifo", "not a regular file")],
)
def test_what_cannot_be_read_is_a_failure(files, box, folder, operation, name, cause):
    os.mkfifo(folder / "fifo")
    with pytest.raises(Failed, match=cause):
        files(box, operation, folder / name)


def test_an_unreadable_folder_is_not_an_empty_one(files, box, folder, programs):
    if os.getuid() == 0:  # root reads everything, until it gives that up
        drop = "--bounding-set=-dac_override,-dac_read_search"
        stand_ins.install(programs, "sh", f'exec {require("setpriv")} {drop} /bin/sh "$@"')
    folder.chmod(0o100)
    with pytest.raises(Failed, match="permission denied"):
        files(box, "list", folder)


@pytest.mark.parametrize("path", ["-rf", "relative", "~/a"])
def test_a_path_must_be_absolute(files, box, path):
    with pytest.raises(InvalidParams, match="absolute"):
        files(box, "read", path)


@pytest.mark.parametrize(("size", "truncated"), [(0, False), (10, False), (11, True), (500_000, True)])
def test_a_read_states_the_full_size(files, userland, folder, size, truncated):
    (folder / AWKWARD[3]).write_text("x" * size)
    data = files(userland, "read", folder / AWKWARD[3], maxBytes=10).data
    assert (data["content"], data["totalBytes"], data["truncated"]) == ("x" * min(size, 10), size, truncated)


def test_a_read_cannot_be_cut_inside_a_secret(files, box, folder, masking):
    (folder / "env").write_text("PW=hunter2-correct-horse\n" + "x" * 100_000)
    assert files(box, "read", folder / "env", maxBytes=12, via=masking).data["content"] == "PW="


def test_the_platform_reads_only_under_readable_paths(files, userland, folder, tmp_path):
    (tmp_path / "data-private").mkdir()
    (tmp_path / "data-private/key").write_text("secret")
    (folder / "log").write_text("fine")
    (folder / "file-link").symlink_to(tmp_path / "data-private/key")
    (folder / "folder-link").symlink_to(tmp_path / "data-private")
    (tmp_path / "root-link").symlink_to(folder)
    target = replace(userland, readable_paths=(f"{tmp_path}/root-link/",))
    assert files(target, "read", folder / "log", platform=True).data["content"] == "fine"
    assert files(target, "list", folder, platform=True).ok
    with pytest.raises(Failed, match="no such file"):
        files(target, "read", folder / "none/none", platform=True)
    for path in ("file-link", "folder-link", "folder-link/key", "../data-private/key", "../none/none", ".."):
        for operation in ("read", "list"):
            with pytest.raises(OutsideReadablePaths):
                files(target, operation, f"{folder}/{path}", platform=True)
    assert files(target, "read", folder / "file-link", platform=True, read_anywhere=True).data["content"] == "secret"


def test_no_readable_paths_means_nothing_is_readable(files, box, folder):
    with pytest.raises(OutsideReadablePaths):
        files(box, "list", folder, platform=True)
    assert files(replace(box, readable_paths=("/",)), "list", folder, platform=True).ok


@pytest.mark.parametrize("content", [BINARY, b""], ids=["binary", "empty"])
def test_a_file_survives_the_round_trip(files, anywhere, folder, tmp_path, content):
    (tmp_path / "source").write_bytes(content)
    remote = folder / AWKWARD[2] / AWKWARD[3]
    sent = files(anywhere, "upload", remote, localPath="~/source", makeDirs=True, mode="0640")
    got = files(anywhere, "download", remote, localPath="~/copy")
    assert (tmp_path / "copy").read_bytes() == remote.read_bytes() == content
    assert (sent.data["bytes"], got.data["bytes"], remote.stat().st_mode & 0o777) == (len(content), len(content), 0o640)
    assert list(remote.parent.iterdir()) == [remote]


def test_the_platform_carries_content_instead_of_local_paths(files, box, folder):
    encoded = base64.b64encode(BINARY).decode()
    files(box, "upload", folder / "a", platform=True, content=encoded, encoding="base64")
    assert files(box, "download", folder / "a", platform=True).data["content"] == encoded
    for text in ("星\0\n", ""):
        files(box, "upload", folder / "a", platform=True, content=text)
        assert (folder / "a").read_text() == text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"localPath": "/a"}, "platform's own disk"),
        ({}, "needs the parameter 'content'"),
        ({"content": "a!", "encoding": "base64"}, "not valid base64"),
        ({"content": "a", "mode": "u+s"}, "octal"),
    ],
)
def test_a_bad_upload_is_refused(files, box, folder, arguments, cause):
    with pytest.raises(InvalidParams, match=cause):
        files(box, "upload", folder / "a", platform=True, **arguments)


def test_the_platform_refuses_a_download_too_large_for_a_reply(files, box, folder):
    (folder / "big").write_bytes(bytes((4 << 20) + 1))
    with pytest.raises(Failed, match="limit of 4194304 bytes"):
        files(box, "download", folder / "big", platform=True)


def test_an_upload_goes_through_a_link_and_keeps_the_mode(files, userland, folder):
    (folder / "real").touch(0o750)
    (folder / "link").symlink_to("real")
    files(userland, "upload", folder / "link", platform=True, content="new")
    assert ((folder / "real").read_text(), (folder / "real").stat().st_mode & 0o777) == ("new", 0o750)


def test_a_new_file_follows_the_nodes_umask(files, call, userland, folder):
    call("exec", userland, command=f"touch {folder}/usual")
    files(userland, "upload", folder / "new", platform=True, content="a")
    assert (folder / "new").stat().st_mode == (folder / "usual").stat().st_mode


@pytest.mark.parametrize(("name", "cause"), [("none/a", "makeDirs"), ("", "not a regular file")])
def test_an_upload_needs_a_place_for_a_file(files, box, folder, name, cause):
    with pytest.raises(Failed, match=cause):
        files(box, "upload", folder / name, platform=True, content="a")


def test_a_damaged_upload_leaves_the_old_file(connector, box, folder):
    (folder / "a").write_text("old")
    with pytest.raises(Failed, match="SHA-256"):
        transfer.upload(connector, box, io.BytesIO(b"new"), str(folder / "a"), sha256="0" * 64, timeout=30)
    assert [path.read_text() for path in folder.iterdir()] == ["old"]


def test_an_interrupted_upload_leaves_the_old_file_and_no_draft(connector, box, folder):
    cancel = threading.Event()

    class Interrupted(io.BytesIO):
        def read(self, size):
            if len(list(folder.iterdir())) == 2:
                cancel.set()
            return super().read(min(size, 100))

    (folder / "a").write_text("old")
    cancellable, source = Connector(connector.options, cancel=cancel), Interrupted(bytes(50 << 20))
    with pytest.raises(Failed, match="cancelled"):
        transfer.upload(cancellable, box, source, str(folder / "a"), sha256="0" * 64, timeout=60)
    assert [path.read_text() for path in folder.iterdir()] == ["old"]


def test_a_download_replaces_a_file_only_when_told_to_and_only_when_whole(files, box, folder, tmp_path, programs):
    (tmp_path / "remote").write_text("new")
    (folder / "local").write_text("old")
    arguments = {"localPath": str(folder / "local")}
    with pytest.raises(Failed, match="overwrite: true"):
        files(box, "download", tmp_path / "remote", **arguments)
    faulty = stand_ins.install(programs, "sha256sum", f"cat >/dev/null; echo '{'0' * 64}  -'")
    with pytest.raises(Failed, match="SHA-256"):
        files(box, "download", tmp_path / "remote", overwrite=True, **arguments)
    assert [path.read_text() for path in folder.iterdir()] == ["old"]
    faulty.unlink()
    files(box, "download", tmp_path / "remote", overwrite=True, **arguments)
    assert [path.read_text() for path in folder.iterdir()] == ["new"]


def test_an_upload_says_when_it_replaced_a_file(files, box, folder):
    first, second = (files(box, "upload", folder / "a", platform=True, content="a", overwrite=False) for _ in range(2))
    assert (first.data["replaced"], "replacing the file" in first.summary) == (False, False)
    assert (second.data["replaced"], "replacing the file" in second.summary) == (True, True)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can mount")
@pytest.mark.parametrize("read_only_folder", [False, True])
def test_a_mounted_file_is_written_in_place_once_it_has_arrived_whole(
    connector, box, folder, tmp_path, programs, read_only_folder
):
    if subprocess.run([require("unshare"), "--mount", "true"]).returncode:
        pytest.skip("this container may not mount")
    real, mounted = tmp_path / "hosts", folder / "hosts"
    real.write_text("the old text")
    real.chmod(0o640)
    mounted.touch()
    mounts = f"mount --bind -o ro {folder} {folder} && " * read_only_folder + f"mount --bind {real} {mounted}"
    shell = f"{mounts} && PATH=/usr/bin:/bin TMPDIR={programs} exec sh -s"
    stand_ins.install(programs, "sh", f"exec unshare --mount /bin/sh -c '{shell}'")
    with pytest.raises(Failed, match="SHA-256"):
        transfer.upload(connector, box, io.BytesIO(b"new"), str(mounted), sha256="0" * 64, timeout=30)
    assert real.read_text() == "the old text"
    assert transfer.upload(connector, box, io.BytesIO(b"new"), str(mounted), timeout=30).in_place
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o640)
    assert [*folder.glob(".*"), *programs.glob(".*")] == []


def test_a_write_in_place_that_fails_keeps_the_new_content(files, box, folder, programs):
    (folder / "a").write_text("old")
    stand_ins.install(programs, "mv", 'case $3 in */a) echo busy >&2; exit 1 ;; esac; exec /bin/mv "$@"')
    stand_ins.install(programs, "cat", '[ $# = 0 ] || { echo "No space left" >&2; exit 1; }; exec /bin/cat')
    with pytest.raises(Failed, match="may be incomplete") as failure:
        files(box, "upload", folder / "a", platform=True, content="new")
    (kept,) = folder.glob(".*")
    assert (kept.read_text(), str(kept) in failure.value.message) == ("new", True)


def test_bsd_stat_gives_the_same_results(files, box, folder, programs):
    (folder / AWKWARD[3]).write_text("12345")
    (folder / AWKWARD[3]).chmod(0o2750)
    (folder / "link").symlink_to(AWKWARD[3])
    (folder / "sub").mkdir()
    listing = files(box, "list", folder).data
    stand_ins.bsd_stat(programs)
    assert files(box, "list", folder).data == listing
    files(box, "upload", folder / "link", platform=True, content="new")
    assert (folder / AWKWARD[3]).stat().st_mode & 0o7777 == 0o2750


def test_a_stat_that_does_not_work_is_a_failure(files, box, folder, programs):
    (folder / "a").write_text("old")
    stand_ins.install(programs, "stat", "exit 1")
    with pytest.raises(Failed, match="stat"):
        files(box, "list", folder)
    with pytest.raises(Failed, match="stat"):
        files(box, "upload", folder / "a", platform=True, content="new")
    assert [path.read_text() for path in folder.iterdir()] == ["old"]


def test_a_read_that_is_not_the_files_own_text_says_so(files, box, folder):
    (folder / "a").write_bytes("café".encode("latin-1"))
    assert "Do not write this text back" in files(box, "read", folder / "a").summary
