"""A quick call while 200 slow commands are offered."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks.client import Client
from benchmarks.figures import Figure, interleaved
from benchmarks.installation import Installation, installation

OFFERED, TOKENS, ROUNDS, SECONDS = 200, 10, 5, 4


def run() -> Iterator[Figure]:
    with installation() as ours:
        secrets = [ours.machine.issue() for _ in range(TOKENS)]
        refusals: list[float] = []
        rounds = interleaved({"idle": lambda: _p99(ours), "busy": lambda: _crowded(ours, secrets, refusals)}, ROUNDS)
    idle, busy = median(rounds["idle"]), median(rounds["busy"])
    yield Figure("p99 of a quick call, against idle", busy / idle, "times", f"{busy:.2f} and {idle:.2f} ms", at_most=3)
    basis = f"{len(refusals) // (ROUNDS + 1)} of {OFFERED}, offered 5 ms apart; the slowest took {max(refusals):.0f} ms"
    yield Figure("time to answer busy", median(refusals), "ms", basis)


def _p99(ours: Installation) -> float:
    return ours.read(connections=1, seconds=SECONDS).p99_ms


def _crowded(ours: Installation, secrets: list[str], refusals: list[float]) -> float:
    def offer(number: int) -> None:
        params = {"node_id": 1, "command": f"sleep {SECONDS + 4}", "timeout": 60}
        client, began = Client(ours.server.port, secrets[number % TOKENS]), time.perf_counter()
        data = client.attempt("invoke_action", action_name="node_send_command", params=params)["structuredContent"]
        if data.get("status") != "done":
            assert data["error"]["kind"] == "busy", data
            refusals.append((time.perf_counter() - began) * 1000)

    with ThreadPoolExecutor(OFFERED) as threads:
        offers = []
        for number in range(OFFERED):
            offers.append(threads.submit(offer, number))
            time.sleep(0.005)
        p99 = _p99(ours)
        assert not all(each.done() for each in offers), "the slow commands ended before the measurement"
        for each in offers:
            each.result()
    return p99
