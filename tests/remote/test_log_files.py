"""Log files as logrotate leaves them, and as programs write them."""

import gzip
import os
import subprocess

import pytest

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.logs import File, logs
from tests.support.programs import require


@pytest.fixture
def read(masking):
    return lambda target, path, **options: logs(masking, target, File(str(path), confined=False), timeout=30, **options)


@pytest.fixture
def rotate(tmp_path):
    """Writes app.log and rotates it. Returns the rotated files."""

    def rotate(directives, text):
        with (tmp_path / "app.log").open("a") as log:
            log.write(text)
        (tmp_path / "conf").write_text(f"{tmp_path}/app.log {{\nrotate 5\n{directives}\n}}\n")
        (tmp_path / "conf").chmod(0o644)
        subprocess.run([require("logrotate"), "-f", "-s", tmp_path / "state", tmp_path / "conf"], check=True)
        return sorted(tmp_path.glob("app.log?*"))

    return rotate


@pytest.mark.parametrize("program", ["gzip", "bzip2", "xz", "zstd"])
def test_a_compressed_log_is_read_whatever_it_is_called(read, rotate, userland, program):
    # Without compressext, logrotate calls it .gz or guesses, by its version.
    (path,) = rotate(f"compress\ndateext\ncompresscmd {require(program)}\ncompressext .gz", "error 1\nok\nerror 2\n")
    if program == "zstd" and "busybox" in userland.identity_file:
        with pytest.raises(Failed, match="compressed with zstd, which this node lacks"):
            read(userland, path)
        return
    assert read(userland, path, grep="error").text == "error 1\nerror 2\n"
    assert read(userland, path, lines=2).text == "ok\nerror 2\n"


def test_delaycompress_leaves_one_of_each(read, rotate, box):
    rotate("compress\ndelaycompress", "older\n")
    assert [read(box, path).text for path in rotate("compress\ndelaycompress", "old\n")] == ["old\n", "older\n"]


@pytest.mark.parametrize("grep", ["", "error"])
def test_the_hole_that_copytruncate_leaves_is_not_part_of_the_log(read, rotate, userland, tmp_path, grep):
    with (tmp_path / "app.log").open("wb", buffering=0) as writer:  # not appending, so it keeps its offset
        writer.write(b"before\n" * 30_000)
        rotate("copytruncate", "")
        writer.write(b"error after\n")
    log = read(userland, tmp_path / "app.log", grep=grep)
    assert (log.text, log.truncated) == ("error after\n", False)


def test_a_log_that_is_half_compressed_gives_what_it_has_and_says_so(read, userland, tmp_path):
    packed = gzip.compress(b"first\n" + os.urandom(200_000).hex("\n", 30).encode())
    (tmp_path / "log.gz").write_bytes(packed[: len(packed) // 2])
    log = read(userland, tmp_path / "log.gz", grep="first")
    assert log.text == "first\n"
    assert "could not be read to its end" in log.note


def test_a_secret_in_a_compressed_log_is_masked(read, box, tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"pw=hunter2-correct-horse\n"))
    assert read(box, tmp_path / "log.gz").text == "pw=***\n"


@pytest.mark.parametrize("grep", ["", "error"])
def test_a_log_from_windows_reads_like_a_clean_one(read, userland, tmp_path, grep):
    (tmp_path / "log").write_bytes(b"\xef\xbb\xbferror 1\r\nerror caf\xe9\r\nerror 3")
    log = read(userland, tmp_path / "log", grep=grep)
    assert (log.text.splitlines(keepends=True)[:2], log.lines) == (["error 1\n", "error caf\ufffd\n"], 3)


def test_a_search_that_latin_1_cannot_match_says_so(read, box, tmp_path):
    (tmp_path / "log").write_bytes("café\n".encode("latin-1"))
    assert "UTF-8" in read(box, tmp_path / "log", grep="café").note
