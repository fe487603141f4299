"""remote_exec against a bare ssh, and node_run_many against Ansible, on real sshd servers and warm connections."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.client import Client
from benchmarks.environments import environment_with
from benchmarks.figures import Figure, median_ms, progress
from benchmarks.ssh_fleet import ANSIBLE, connected_peers, platform
from tests.support.sshd import Sshd

TARGETS, EXEC_ROUNDS, FAN_OUT_ROUNDS = 50, 301, 5


def run() -> Iterator[Figure]:
    ansible = environment_with("ansible", ANSIBLE) / "ansible"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # short enough for sockets
        progress(f"starting {TARGETS} sshd servers")
        servers = {f"t{n}": stack.enter_context(Sshd(folder / f"t{n}")) for n in range(TARGETS)}
        peers = stack.enter_context(connected_peers(folder, servers))
        ours = stack.enter_context(
            platform(folder, servers, "--no-worker")
        )  # its probes would load the peers' rounds too

        ms = median_ms({"ours": partial(_exec, ours), "ssh": partial(peers.ssh, "t0")}, EXEC_ROUNDS)
        yield Figure("remote_exec, against a bare ssh", ms["ours"] / ms["ssh"], "times", _basis(ms, "ssh"), at_most=1.6)

        contenders = {
            "ours": partial(_run_many, ours),
            "ansible -m command": partial(peers.ansible, ansible, "command"),
            "ansible -m raw": partial(peers.ansible, ansible, "raw"),
            "bare parallel ssh": peers.parallel_ssh,
        }
        ms = median_ms(contenders, FAN_OUT_ROUNDS)
        for peer, target in (("ansible -m command", 15), ("ansible -m raw", 6), ("bare parallel ssh", None)):
            what = f"speed of node_run_many, against {peer}"
            yield Figure(what, ms[peer] / ms["ours"], "times", _basis(ms, peer), at_least=target)


def _basis(ms: dict[str, float], peer: str) -> str:
    return f"{ms['ours']:,.1f} and {ms[peer]:,.1f} ms"


def _exec(client: Client) -> None:
    data = client.invoke("remote_exec", target="t0", command="true")["data"]
    assert (data["exitCode"], data["channel"]) == (0, "ssh"), data


def _run_many(client: Client) -> None:
    (group,) = client.invoke("node_run_many", tag="all", command="true")["results"]
    assert (group["exit_code"], len(group["node_ids"])) == (0, TARGETS), group
