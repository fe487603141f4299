"""Quoting, markers, capture and slots, without a node."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stardust_mcp.protocol.failures import Busy, InvalidParams
from stardust_mcp.remote.output import MARGIN, Capture
from stardust_mcp.remote.shell import piped, sh
from stardust_mcp.remote.slots import Slots
from stardust_mcp.remote.wrapper import MarkedStream

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
SECRET = "".join(f"{n:02}" for n in range(50))


@quick
@given(st.lists(st.text("'\"\\$`;@words@ \n*~é-#"), min_size=1))
def test_any_value_reaches_the_shell_as_one_word(words):
    printed = subprocess.run(["sh", "-c", sh("printf '%s\\0' @words@", words=words).text], capture_output=True)
    assert printed.stdout.decode().split("\0")[:-1] == words


def test_a_nul_is_refused():
    with pytest.raises(InvalidParams, match="NUL"):
        sh("echo @a@", a="a\0b")


def test_a_pipe_has_the_status_of_its_source():
    done = subprocess.run(["sh", "-c", piped(sh("echo a; exit 3"), sh("tr a b")).text], capture_output=True)
    assert (done.returncode, done.stdout) == (3, b"b\n")


@quick
@given(st.text("\x1etok\n1").map(str.encode), st.integers(1, 20))
def test_markers_are_found_wherever_the_stream_is_split(output, size):
    seen = bytearray()
    stream = MarkedStream("tok", seen.extend)
    data = b"motd\x1etok 41\n" + output + b"\x1etok 7\nlate"
    for start in range(0, len(data), size):
        stream.feed(data[start : start + size])
    assert (stream.preamble.data, seen, stream.exit_code) == (b"motd", output, 7)


@pytest.mark.parametrize("keep", ["head", "tail"])
@pytest.mark.parametrize("size", [1100, 1024 + MARGIN + 50, 3 * MARGIN])
def test_no_part_of_a_secret_survives_a_cut_however_much_redaction_shrinks(keep, size):
    capture = Capture(1024, keep)
    capture.write((SECRET * (size // 100 + 1)).encode())
    assert set(capture.output(lambda text: text.replace(SECRET, "*")).text) == {"*"}


@pytest.mark.parametrize(("keep", "text"), [("head", "aé"), ("tail", "éz")])
def test_a_cut_falls_between_characters(keep, text):
    capture = Capture(4, keep)
    capture.write("aéééz".encode())
    output = capture.output(str)
    assert (output.text, output.total_bytes, output.truncated) == (text, 8, True)


def test_slots_are_counted_and_given_back(tmp_path):
    slots = Slots(tmp_path, "work", 2)
    with slots.hold():
        with slots.hold(), pytest.raises(Busy), slots.hold(timeout=0.05):
            pass
        with slots.hold():
            pass


def test_a_slot_binds_other_processes_until_its_holder_dies(tmp_path):
    program = f"""import pathlib; from stardust_mcp.remote.slots import Slots
with Slots(pathlib.Path({str(tmp_path)!r}), "work", 1).hold(): print(flush=True); input()"""
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(Busy), Slots(tmp_path, "work", 1).hold():
            pass
        holder.kill()
    with Slots(tmp_path, "work", 1).hold():
        pass


def test_every_module_imports_without_what_windows_lacks():
    program = """import importlib, pkgutil, sys, random, shutil, socket, subprocess, tempfile
import stardust_mcp.remote as remote
sys.platform = "win32"
sys.modules.update(fcntl=None, pwd=None, grp=None, termios=None, resource=None, django=None)
for module in pkgutil.walk_packages(remote.__path__, "stardust_mcp.remote."): importlib.import_module(module.name)"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_listing_the_tools_loads_neither_the_engine_nor_the_validator():
    program = "import sys, stardust_mcp.remote.tools, stardust_mcp.remote.config; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jsonschema", "stardust_mcp.remote.connector"} & set(loaded)
