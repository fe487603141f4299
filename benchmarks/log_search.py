"""log_search over ssh against a bare grep -F on the node, and the memory that it takes.

For a quick run: `python -m benchmarks.log_search --megabytes 100`.
"""

import argparse
import os
import random
import re
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.client import Client
from benchmarks.figures import Figure, median_ms, progress, show
from tests.support.machine import Machine, descendants
from tests.support.sshd import Sshd

MEGABYTES, ROUNDS = 1000, 5
BLOCK_LINES = 100_000  # about 12 MB, which the log repeats
ONE_LINE_IN = {"deadlock": 10_000, "retry": 1000, "ERROR": 100}


def run(megabytes: int = MEGABYTES) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name, Sshd(Path(name, "sshd")) as sshd:
        log, small = Path(name, "app.log"), Path(name, "small.log")
        progress(f"writing {megabytes} MB of log")
        block = "".join(_lines()).encode()
        small.write_bytes(block)
        with log.open("wb") as file:
            file.writelines(block for _ in range(-(-megabytes * 1_000_000 // len(block))))
        machine = Machine(Path(name, "home"), STARDUST_SSH_CONFIG=os.devnull)
        reach = {"host": "127.0.0.1", "port": sshd.port, "user": sshd.user, "host_key": sshd.host_key}
        machine.apply(nodes=[{"name": "node", "identity_file": sshd.identity_file, "readable_paths": [name], **reach}])
        with machine.serve("--no-worker", "--workers", "1") as server:
            client = Client(server.port, machine.issue())
            _search(client, small, "ERROR", _grep(small, "ERROR"))  # loads all the code that the large one will need
            before = _peak(server.process.pid)
            for word, one_in in ONE_LINE_IN.items():
                lines = _grep(log, word)
                contenders = {"ours": partial(_search, client, log, word, lines), "grep": partial(_grep, log, word)}
                ms = median_ms(contenders, ROUNDS)
                what = f"log_search, {megabytes} MB, 1 line in {one_in:,}, against grep -F"
                basis = f"{ms['ours']:,.0f} and {ms['grep']:,.0f} ms; {lines:,} lines"
                yield Figure(what, ms["ours"] / ms["grep"], "times", basis, at_most=2)

            flood = client.invoke("log_search", node_ids=["node"], path=str(log), timeout=10)
            after = _peak(server.process.pid)
        counted = f"{flood['total']:,} lines{', cut short at 10 s' * flood['truncated']}"
        basis = f"{before:.0f} MB before, {after:.0f} MB after; {counted}"
        yield Figure("Server's extra peak memory, every line matching", after - before, "MB", basis, at_most=20)


def _lines() -> Iterator[str]:
    pick = random.Random(0).randrange
    for number in range(BLOCK_LINES):
        if number % ONE_LINE_IN["deadlock"] == 1:
            message = f"WARN deadlock between transactions {pick(10**6)} and {pick(10**6)}"
        elif number % ONE_LINE_IN["retry"] == 2:
            message = f"WARN retry {pick(5)} of job {pick(10**6)}"
        elif number % ONE_LINE_IN["ERROR"] == 0:
            message = f"ERROR payment {pick(10**6)} failed: upstream timed out after {pick(5000)} ms"
        else:
            message = f"INFO GET /api/orders/{pick(10**6)} status=200 took={pick(500)}ms client=10.0.{pick(256)}.9"
        time = f"2025-01-01T00:{number // 6000:02}:{number // 100 % 60:02}.{number % 100:02}0Z"
        yield f"{time} {message} request_id={pick(2**64):016x}\n"


def _search(client: Client, log: Path, word: str, expected: int) -> None:
    found = client.invoke("log_search", node_ids=["node"], path=str(log), grep=word, timeout=100)
    assert (found["total"], found["total_patterns"], found["truncated"]) == (expected, 1, False), found


def _grep(log: Path, word: str) -> int:
    done = subprocess.run(["grep", "-F", word, log], env=os.environ | {"LC_ALL": "C"}, capture_output=True, check=True)
    return done.stdout.count(b"\n")


def _peak(pid: int) -> float:
    """The kernel's own high-water mark, of the largest of the server's processes."""
    statuses = (Path(f"/proc/{each}/status").read_text() for each in (pid, *descendants(pid)))
    return max(int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) for status in statuses) * 1024 / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=MEGABYTES)
    show(run(parser.parse_args().megabytes))
