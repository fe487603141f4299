"""A quick call while 200 slow commands are offered: ones that hold a thread, and ones that the worker runs."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from benchmarks.client import Client
from benchmarks.figures import Figure, interleaved
from benchmarks.installation import NODE, Installation, installation

OFFERED, TOKENS, ROUNDS, SECONDS = 200, 10, 5, 4
SLOW_COMMAND = f"sleep {SECONDS + 4}"


def run() -> Iterator[Figure]:
    with installation() as ours:
        secrets = [ours.machine.issue() for _ in range(TOKENS)]
        refusals: list[float] = []
        offers = {"remote_exec": partial(_exec, refusals), "node_send_command": _send_command}
        crowds = {name: partial(_crowded, ours, secrets, offer) for name, offer in offers.items()}
        rounds = interleaved({"idle": partial(_p99, ours)} | crowds, ROUNDS)
    idle = median(rounds["idle"])
    for name in offers:
        busy = median(rounds[name])
        what = f"p99 of a quick call beside {name}, against idle"
        yield Figure(what, busy / idle, "times", f"{busy:.2f} and {idle:.2f} ms", at_most=3)
    basis = f"{len(refusals) // (ROUNDS + 1)} of {OFFERED}, offered 5 ms apart; the slowest took {max(refusals):.0f} ms"
    yield Figure("time to answer busy", median(refusals), "ms", basis)


def _p99(ours: Installation) -> float:
    return ours.read(connections=1, seconds=SECONDS).p99_ms


def _exec(refusals: list[float], client: Client) -> None:
    params, began = {"target": NODE, "command": SLOW_COMMAND}, time.perf_counter()
    result = client.attempt("invoke_action", action_name="remote_exec", params=params)
    if result.get("isError"):
        assert result["structuredContent"]["error"]["kind"] == "busy", result
        refusals.append((time.perf_counter() - began) * 1000)


def _send_command(client: Client) -> None:
    assert client.invoke("node_send_command", node_id=NODE, command=SLOW_COMMAND, timeout=60)["status"] == "done"


def _crowded(ours: Installation, secrets: list[str], offer: Callable[[Client], None]) -> float:
    with ThreadPoolExecutor(OFFERED) as threads:
        offers = []
        for number in range(OFFERED):
            offers.append(threads.submit(offer, Client(ours.server.port, secrets[number % TOKENS])))
            time.sleep(0.005)
        p99 = _p99(ours)
        assert not all(each.done() for each in offers), "the slow commands ended before the measurement"
        for each in offers:
            each.result()
    return p99
