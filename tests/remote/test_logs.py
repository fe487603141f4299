from dataclasses import replace

import pytest

from stardust_mcp.protocol.failures import Failed, InvalidParams
from stardust_mcp.remote.confinement import OutsideReadablePaths
from stardust_mcp.remote.logs import File, Log, Unit, logs
from tests.support import stand_ins


@pytest.fixture
def tail(masking, userland, tmp_path):
    def tail(content, **options):
        (tmp_path / "log").write_bytes(content)
        target = replace(userland, readable_paths=(str(tmp_path),))
        return logs(masking, target, File(str(tmp_path / "log")), timeout=30, **options)

    return tail


def test_the_last_lines_of_a_file(tail):
    assert tail(b"a\nb\xff\nc", lines=2) == Log("b\ufffd\nc", 2, 6, False, "")


def test_grep_is_literal_and_looks_beyond_the_last_lines(tail):
    assert tail(b"\xff\n-v .* $(id)\n" + b"other\n" * 1000, grep="-v .* $(id)", lines=5).text == "-v .* $(id)\n"


def test_a_right_guess_at_a_secret_looks_like_a_wrong_one(tail):
    content = b"pw=hunter2-correct-horse\n" * 500
    assert (
        tail(content, grep="pw=h", max_bytes=10) == tail(content, grep="pw=x", max_bytes=10) == Log("", 0, 0, False, "")
    )


def test_a_private_key_cannot_be_drawn_out_line_by_line(tail):
    key = b"-----BEGIN PRIVATE KEY-----\nMIIE1\nMIIE2\n-----END PRIVATE KEY-----\n"
    assert tail(key, grep="MIIE").text == ""
    assert tail(key, lines=2).text == "***\n"
    assert "MIIE" not in tail(key * 60 + b"x\n", lines=60).text


def test_a_file_outside_readable_paths_is_refused_unless_the_caller_vouches(connector, box, tmp_path):
    (tmp_path / "log").write_text("a\n")
    with pytest.raises(OutsideReadablePaths):
        logs(connector, box, File(str(tmp_path / "log")), timeout=30)
    assert logs(connector, box, File(str(tmp_path / "log"), confined=False), timeout=30).text == "a\n"


@pytest.mark.parametrize(("since", "flag"), [("30m", "-1800s"), ("2026-01-01T01:00:00+01:00", "@1767225600")])
def test_a_units_journal(connector, box, programs, since, flag):
    stand_ins.journalctl(programs, "ok\nerror 1\nok\nerror 2\nok\n")
    assert logs(connector, box, Unit("web"), since=since, grep="error", lines=1, timeout=30).text == "error 2\n"
    assert stand_ins.calls(programs, "journalctl")[0].endswith(f"--unit=web --all --since={flag}")


def test_an_empty_journal_is_empty_and_a_denied_one_is_a_failure(connector, box, programs):
    stand_ins.journalctl(programs, "")
    assert logs(connector, box, Unit("web"), timeout=30).text == ""
    stand_ins.install(programs, "journalctl", "echo 'insufficient permissions' >&2; exit 1")
    with pytest.raises(Failed, match="insufficient permissions"):
        logs(connector, box, Unit("web"), grep="a", timeout=30)


@pytest.mark.parametrize(
    ("source", "options"),
    [(Unit("*"), {}), (Unit("a"), {"since": "soon"}), (Unit("a"), {"grep": "a\nb"}), (File("/a"), {"since": "1h"})],
)
def test_bad_parameters_are_refused(box, source, options):
    with pytest.raises(InvalidParams):
        logs(None, box, source, timeout=30, **options)
