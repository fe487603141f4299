import os
import subprocess

import pytest

from stardust_mcp.protocol.failures import Failed, InvalidParams
from stardust_mcp.remote.rewriting import OutsideRoots, Rewrite, Stopped, rewrite, snapshot
from tests.support import stand_ins
from tests.support.programs import require, unavailable

as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can give files away, and mount")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/a.conf").write_bytes(b"old")
    return tmp_path / "etc"


@pytest.fixture
def read(connector, folder):
    def read(target, path, roots=(folder,)):
        roots = [str(root) for root in roots]
        return snapshot(connector, target, str(path), roots=roots, confined=True, max_bytes=100, timeout=60)

    return read


@pytest.fixture
def write(connector):
    def write(target, path, expected=b"old", content=b"new", *, in_place=False, **more):
        change = Rewrite(path=str(path), expected=expected, content=content, draft=".draft", **more)
        return rewrite(connector, target, change, timeout=60, in_place=in_place)

    return write


def test_a_read_stays_inside_its_roots(read, userland, folder, tmp_path):
    (tmp_path / "outside").write_text("secret")
    (folder / "sub").mkdir()
    (folder / "sub/in").symlink_to("../a.conf")
    (folder / "out").symlink_to(tmp_path / "outside")
    (folder / "up").symlink_to(tmp_path)
    (folder / "hard").hardlink_to(tmp_path / "outside")

    found = read(userland, folder / "sub/in", [tmp_path / "missing/x", folder, folder / "sub", tmp_path])
    assert (found.path, found.root, found.content, found.writable) == (str(folder / "a.conf"), 1, b"old", True)
    for path in ("out", "up/outside", "up/new", "up/no/such", "hard", "../outside", "no/../../new", "../etc-2/x"):
        with pytest.raises(OutsideRoots):
            read(userland, f"{folder}/{path}")


def test_what_cannot_be_read_says_why(read, userland, folder):
    os.mkfifo(folder / "pipe")
    (folder / "dangling").symlink_to("nothing")
    (folder / "large").write_bytes(b"x" * 101)

    assert [(each.content, each.writable) for each in (read(userland, folder / p) for p in ("new", "no/new"))] == [
        (None, True),
        (None, False),
    ]
    for name, cause in (("pipe", "not a regular file"), ("dangling", "leads nowhere"), ("large", "limit of 100 bytes")):
        with pytest.raises((Failed, InvalidParams), match=cause):
            read(userland, folder / name)


@as_root
def test_a_file_is_renamed_into_place_with_its_owner_and_mode(write, userland, folder):
    path = (folder / "a.conf").rename(folder / "-it's $(a) b")
    os.chown(path, 1234, 4321)
    path.chmod(0o2640)
    before = path.stat()

    done = write(userland, path, validate='ls -A "${FILE%/*}"', reload='cat "$FILE"')

    after = path.stat()
    assert (done.exit_code, done.stdout.text) == (0, f"{path.name}\nnew")
    assert (after.st_uid, after.st_gid, after.st_mode) == (1234, 4321, before.st_mode)
    assert after.st_ino != before.st_ino


def test_hard_links_inside_stay_linked(read, write, userland, folder):
    (folder / "b.conf").hardlink_to(folder / "a.conf")

    assert write(userland, read(userland, folder / "a.conf").path).ok
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"a.conf": b"new", "b.conf": b"new"}


def test_only_the_expected_file_is_replaced(write, userland, folder, tmp_path):
    (folder / "link").symlink_to("a.conf")
    (tmp_path / "moved").symlink_to(folder)
    attempts = [
        (folder / "a.conf", b"other", b"new"),
        (folder / "a.conf", None, b"new"),
        (folder / "a.conf", b"other", None),
        (folder / "gone", b"old", b"new"),
        (folder / "link", b"old", b"new"),
        (tmp_path / "moved/a.conf", b"old", b"new"),
    ]

    assert {write(userland, *each, reload="echo ran").exit_code for each in attempts} == {Stopped.CHANGED}
    assert (folder / "a.conf").read_bytes() == b"old"
    assert write(userland, folder / "a.conf", b"other", b"old", reload="echo ran").stdout.text == "ran\n"


def test_a_file_is_made_emptied_and_removed(write, userland, folder):
    path = folder / "new"

    assert write(userland, path, None, b"\0\xff", mode="600").ok
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"\0\xff", 0o600)
    assert write(userland, path, b"\0\xff", b"").ok
    assert path.read_bytes() == b""
    assert write(userland, path, b"", None).ok
    assert os.listdir(folder) == ["a.conf"]  # noqa: PTH208


def test_the_way_back_removes_what_a_killed_write_left(connector, box, folder):
    (folder / ".draft").write_text("ne")
    change = Rewrite(path=str(folder / "a.conf"), expected=b"new", content=b"old", draft=".draft")

    assert rewrite(connector, box, change, timeout=60, after_interruption=True).ok
    assert [path.name for path in folder.iterdir()] == ["a.conf"]


def test_a_refused_file_is_not_reloaded(write, box, folder):
    done = write(box, folder / "a.conf", validate="echo no >&2; exit 71", reload="echo ran")

    assert (done.exit_code, done.stdout.text) == (Stopped.INVALID, "no\n")


def test_bsd_stat_serves_too(read, write, box, folder, programs):
    (folder / "a.conf").chmod(0o640)
    stand_ins.bsd_stat(programs)

    assert int(read(box, folder / "a.conf").mode, 8) == 0o640
    assert write(box, folder / "a.conf").ok


def start_sessions_with(programs, command):
    """The first `sh` of each session runs behind `command`."""
    stand_ins.install(programs, "sh", f'PATH=/usr/bin:/bin TMPDIR={programs}; export TMPDIR; exec {command} "$@"')


@as_root
def test_without_roots_rights_a_file_is_written_in_place(read, write, box, folder, programs):
    path = folder / "a.conf"
    start_sessions_with(programs, f"{require('setpriv')} --bounding-set=-chown,-dac_override,-fowner sh")
    os.chown(path, 1234, 0)
    path.chmod(0o664)

    assert write(box, path).ok
    folder.chmod(0o555)
    assert write(box, path, b"new", b"newer").ok
    assert (path.read_bytes(), path.stat().st_uid, [*folder.glob(".*"), *programs.glob(".*")]) == (b"newer", 1234, [])
    path.chmod(0o644)
    assert not read(box, path).writable
    assert write(box, path, b"newer").exit_code == Stopped.NOT_WRITTEN


@as_root
def test_on_a_full_disk_only_a_write_in_place_goes_through(write, box, folder, programs):
    if subprocess.run([require("unshare"), "--mount", "true"]).returncode:
        unavailable("this container may not mount")
    fill = f"mount -t tmpfs -o size=8k none {folder}; printf old >{folder}/a.conf; echo >{folder}/rest"
    start_sessions_with(programs, f"unshare --mount sh -c '{fill}; exec sh -s' sh")

    done = write(box, folder / "a.conf")
    assert (done.exit_code, "No space left" in done.stdout.text) == (Stopped.NOT_WRITTEN, True)
    assert write(box, folder / "a.conf", in_place=True, reload='cat "$FILE"').stdout.text == "new"
