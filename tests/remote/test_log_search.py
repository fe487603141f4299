"""Searching one node's log files, with GNU's tools and with BusyBox's."""

import gzip
import os
import subprocess
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from stardust_mcp.core.masking import MASK, Masker
from stardust_mcp.protocol.failures import Failed, InvalidParams
from stardust_mcp.remote.confinement import OutsideReadablePaths
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.log_search import scripts
from stardust_mcp.remote.log_search.grep import Grep
from stardust_mcp.remote.log_search.patterns import PatternTable
from stardust_mcp.remote.log_search.query import Query
from stardust_mcp.remote.log_search.reader import Findings
from stardust_mcp.remote.log_search.search import search
from stardust_mcp.remote.logs import File
from tests.support import stand_ins
from tests.support.programs import require

NOON = int(datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp())
KEY = "-----BEGIN PRIVATE KEY-----\nMIIEabc\nxyz==\n-----END PRIVATE KEY-----\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "logs").mkdir()
    return tmp_path / "logs"


@pytest.fixture
def find_on(connector, folder):
    masking = Connector(connector.options, redact=Masker(["stored-value", "first-half\nsecond-half"]).line)

    def find_on(target, path="app.log", grep="", ignore_case=False, timeout=60, **options):
        found, target = Findings(PatternTable(100)), replace(target, readable_paths=(str(folder),))
        with closing(Grep(grep, ignore_case=ignore_case, mask=MASK)) as expression:
            search(
                masking, target, File(f"{folder}/{path}", glob=True), Query(grep=expression, **options), found, timeout
            )
        return found

    return find_on


@pytest.fixture
def find(find_on, userland):
    return lambda *arguments, **options: find_on(userland, *arguments, **options)


def counts(found):
    return {text: pattern.count for text, pattern in found.patterns.items()}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


@pytest.mark.parametrize("directives", ["delaycompress", "dateext\ndateformat -%Y%m%d%s"])
def test_what_logrotate_leaves_counts_once(find, folder, tmp_path, directives):
    (tmp_path / "conf").write_text(f"{folder}/app.log {{\nrotate 5\ncreate\ncompress\n{directives}\n}}\n")
    rotations = 1 if "dateext" in directives else 2
    for number in range(rotations):
        (folder / "app.log").write_text(f"error {number}\nfine\n")
        subprocess.run([require("logrotate"), "-f", "-s", tmp_path / "state", tmp_path / "conf"], check=True)
    (folder / "app.log").write_text("error 9")
    for path in ("app.log", "*.log", "app.log*"):
        assert counts(find(path, "error")) == {"error <*>": rotations + 1}


def test_only_rotated_files_are_taken_for_a_logs_own(find, folder):
    rotated = [
        "app.log.1",
        "app.log.2024-03-01",
        "app.log.gz",
        "app-2024-03-01T10-00-00.000.log.gz",
        "app.20240301.log",
    ]
    for name in [*rotated, "app.log.bak", "app.login", "app-2.log", "app-8080.log", "app-2024-errors.log"]:
        (folder / name).write_text("rotated\n" if name in rotated else "other\n")
    assert counts(find()) == {"rotated": len(rotated)}


def test_a_glob_stays_text_and_names_may_be_awkward(find, folder):
    for name in ("a b.log", "$(touch x).log", "new\n#old\n.log", "[x].log"):
        (folder / name).write_text("line\n")
    (folder / "current.log").symlink_to("a b.log")
    (folder / "folder.log").mkdir()
    found = find("*.log")
    assert (found.total, found.files, found.old_files, found.problems) == (4, 4, 0, [])
    assert find("$(touch x)*").total == find("a b*").total == 1


def test_links_and_globs_do_not_leave_the_readable_paths(find, folder, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/hidden.log").write_text("hidden\n")
    (folder / "app.log").write_text("shown\n")
    (folder / "app.log.1").symlink_to(tmp_path / "private/hidden.log")
    (folder / "way-out").symlink_to(tmp_path / "private")

    found = find()
    assert counts(found) == {"shown": 1}
    assert found.problems == [f"{folder}/app.log.1: it is a link that leads out of the readable paths"]
    for path in ("app.log.1", "way-out/*", "../private/hidden.log", "../private/absent.log"):
        with pytest.raises(OutsideReadablePaths):
            find(path)
    for path in ("*/hid*", "*/absent*", ".*/private/hid*", ".*/logs/app.log"):  # what exists answers as what does not
        with pytest.raises(Failed, match=r": no such file, or no permission to reach it\.$"):
            find(path)
    with pytest.raises(InvalidParams, match="cannot have"):
        find("*/../../private/hidden.log")


def test_a_right_guess_at_a_secret_looks_like_a_wrong_one(find, folder):
    secrets = f"password=opensesame\nsaw stored-value\nfirst-half\nsecond-half\n{KEY}"
    text = f"{stamp(NOON)} early\n{secrets}" + "filler\n" * 5 + "known\n"
    (folder / "app.log").write_text(text)
    (folder / "app.log.1.gz").write_bytes(gzip.compress(text.encode()))
    right, wrong = "opens|stored-v|second-h|MIIEa|xyz=", "opent|stored-w|second-i|MIIEb|xyy="
    for form in ("{}", r"known|MASKED|{}", r"(?i)known|\[mask|=(?:{})|^(?:{})"):
        first, second = (find(grep=form.replace("{}", guess), context=2) for guess in (right, wrong))
        assert first == second
        assert first.total == 2 * ("known" in form)


def test_secrets_are_masked_in_examples_and_context(find, folder):
    (folder / "app.log").write_text(f"{KEY}failed with password=opensesame\nsecond-half\nlast\n")
    (pattern,) = find(grep=r"password=\[MASKED\]", context=2).patterns.values()
    example = pattern.example
    assert (example.before, example.line, example.after) == (
        [MASK, MASK],
        f"failed with password={MASK}",
        [MASK, "last"],
    )


def test_a_key_without_a_last_line_does_not_hide_the_rest_of_the_log(find, folder):
    (folder / "app.log").write_text("expected -----BEGIN PRIVATE KEY-----\n" + f"{'x' * 200}\n" * 201 + "error\n")
    assert find(grep="error").total == 1


def test_expressions_find_what_python_would(find, folder):
    (folder / "app.log").write_text('"GET /a" 502 1\n"GET /a" 200 502\nÜber a.b\nuber axb\n-v {x} a|b\\c\n')
    expected = {r'" 5\d\d ': 1, "[[:digit:]]{3} 1$": 1, r"a\.b": 1, "a.b": 3, r"-v {x} a\|b\\c": 1, "^[^G]+$": 3}
    assert {grep: find(grep=grep).total for grep in expected} == expected
    assert find(grep="üBER A", ignore_case=True).total == 1


def test_files_as_programs_write_them(find, folder):
    (folder / "app.log").write_bytes(
        b"\xef\xbb\xbferror 1\r\n\r\nerror 2\r\n\xff error\nerror " + b"x" * 400_000 + b"\n"
    )
    (folder / "app.log.1").write_bytes(b"\0" * 100_000 + b"error 3\n")  # after copytruncate
    assert counts(find(grep="error")) == {"error <*>": 3, "\ufffd error": 1, f"error {'x' * 494}": 1}


def test_a_damaged_file_is_named_and_the_rest_counts(find, folder):
    packed = gzip.compress(b"error\n" + os.urandom(200_000).hex("\n", 30).encode())
    (folder / "app.log.1.gz").write_bytes(packed[: len(packed) // 2])
    (folder / "app.log").write_text("error\n")
    found = find(grep="error")
    (problem,) = found.problems
    assert found.total == 2
    assert problem.startswith(f"{folder}/app.log.1.gz: ")
    assert "could not be read to its end" in problem


def test_a_period_is_applied_to_lines_and_to_files(find, folder):
    (folder / "app.log").write_text("".join(f"{stamp(NOON + n)} error\n  error at depth\n" for n in range(10)))
    (folder / "app.log.1").write_text("error without a time\n")
    os.utime(folder / "app.log.1", (NOON, NOON))
    period = {"since": NOON + 3, "until": NOON + 6}

    found = find(**period)
    assert counts(found) == {"<*> error": 4, "error at depth": 4}
    assert (found.patterns["<*> error"].first_seen, found.patterns["<*> error"].last_seen) == (NOON + 3, NOON + 6)
    assert (found.old_files, found.untimed) == (1, 0)
    assert find(grep="depth", **period).untimed == 10


def test_the_part_of_a_large_file_before_since_stays_on_the_node(find, folder):
    (folder / "app.log").write_text("".join(f"{stamp(NOON + n)} error {'x' * 400}\n" for n in range(10_000)))
    found = find(since=NOON + 9000)
    assert found.total == 1000
    assert found.outside_period < 400


def test_since_does_not_start_a_search_inside_a_key(find_on, box, folder):
    old = f"{stamp(NOON)} {'x' * 400}\n" * 10_000
    key = "".join(
        f"{stamp(NOON)} {line}\n" for line in KEY.replace("MIIEabc\n", f"MIIE{'a' * 900}\n" * 25).splitlines()
    )
    start = 64 * 4 * 16384  # where one of the samples is taken
    (folder / "app.log").write_text(old[: start - 10_000] + "\n" + key)
    assert find_on(box, grep="MIIE", since=NOON + 900).outside_period == 0


@pytest.mark.slow
def test_a_search_that_runs_out_of_time_keeps_its_count(find_on, box, programs, folder):
    (folder / "app.log").write_text("error\n")
    (folder / "app.log.1.gz").write_bytes(gzip.compress(b"error\n"))
    stand_ins.install(programs, "gzip", "exec sleep 60")
    found = find_on(box, grep="error", timeout=5)
    assert found.total == 1
    assert found.problems[0].startswith("The time was up")


def test_files_past_the_limit_are_said_to_be_left_out(find_on, box, folder, monkeypatch):
    monkeypatch.setattr(scripts, "MAX_FILES", 2)
    for name in "abc":
        (folder / name).write_text("error\n")
    found = find_on(box, "*")
    assert (found.total, found.problems) == (2, [f"{folder}/c: it and further files are past the limit of 2"])


@pytest.mark.parametrize("length", [40_000, 900_000])
def test_a_key_that_starts_at_the_end_of_a_long_line_is_masked(find_on, box, folder, length):
    (folder / "app.log").write_text(f"{'x' * length} key = {KEY}last\n")
    assert (find_on(box, grep="MIIE").total, find_on(box, grep="last").total) == (0, 1)
