"""The memory of all `serve` processes: idle, and minute by minute under load."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.client import Client
from benchmarks.figures import Figure, progress
from benchmarks.installation import Installation, installation

MINUTES = 5


def run() -> Iterator[Figure]:
    with installation() as ours, ThreadPoolExecutor() as threads:
        time.sleep(5)
        yield Figure("PSS, idle", ours.megabytes(), "MB", at_most=400)
        sizes = []
        for minute in range(MINUTES):
            progress(f"minute {minute + 1} of {MINUTES}")
            commands = threads.submit(_send_commands, ours, 60)
            ours.read(connections=16, seconds=60)
            commands.result()
            sizes.append(ours.megabytes())
    each_minute = ", ".join(f"{size:.0f}" for size in sizes)
    yield Figure(f"PSS after {MINUTES} minutes of load", sizes[-1], "MB", f"by minute: {each_minute}", at_most=400)
    yield Figure("PSS after the last minute, against the second", sizes[-1] / sizes[1], "times", at_most=1.05)


def _send_commands(ours: Installation, seconds: float) -> None:
    client, end = Client(ours.server.port, ours.secret), time.monotonic() + seconds
    while time.monotonic() < end:
        assert client.invoke("node_send_command", node_id=1, command="seq 10000", timeout=60)["status"] == "done"
        assert client.invoke("node_search", keyword="node")["total"] == 1
