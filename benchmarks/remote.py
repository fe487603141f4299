"""remote_exec against a bare ssh, and node_run_many against Ansible, on real sshd servers and warm connections."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.client import Client
from benchmarks.environments import environment_with
from benchmarks.figures import Figure, median_ms, progress
from tests.support.machine import Machine
from tests.support.sshd import Sshd

TARGETS, EXEC_ROUNDS, FAN_OUT_ROUNDS = 50, 301, 5
ANSIBLE = "ansible-core==2.19.15"


def run() -> Iterator[Figure]:
    ansible = environment_with("ansible", ANSIBLE) / "ansible"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # short enough for sockets
        progress(f"starting {TARGETS} sshd servers")
        servers = {f"t{n}": stack.enter_context(Sshd(folder / f"t{n}")) for n in range(TARGETS)}
        peers = stack.enter_context(_peers(folder, servers))
        ours = stack.enter_context(_platform(folder, servers))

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


@contextmanager
def _platform(folder: Path, servers: dict[str, Sshd]) -> Iterator[Client]:
    """With no worker, since its probes would load the peers' rounds too."""
    machine = Machine(folder / "home", STARDUST_SSH_CONFIG=os.devnull)
    nodes = [
        {"name": name, "host": "127.0.0.1", "port": sshd.port, "user": sshd.user, "host_key": sshd.host_key}
        for name, sshd in servers.items()
    ]
    machine.apply(nodes=[node | {"tags": ["all"]} for node in nodes])
    public_key, secret = machine.run("node", "public-key"), machine.issue()
    for sshd in servers.values():
        sshd.authorize(public_key)
    server = machine.serve("--no-worker")
    try:
        yield Client(server.port, secret)
    finally:
        server.stop()


class Peers:
    """ssh and Ansible, which share one set of connections."""

    def __init__(self, folder: Path, servers: dict[str, Sshd]) -> None:
        self._folder, self._names = folder, list(servers)
        self._ssh = ["ssh", "-F", str(folder / "peers.conf")]
        blocks = [
            f"Host {name}\nPort {sshd.port}\nUser {sshd.user}\nIdentityFile {sshd.identity_file}\n"
            for name, sshd in servers.items()
        ]
        shared = (
            f"Host *\nHostName 127.0.0.1\nUserKnownHostsFile {folder}/known_hosts\nBatchMode yes\n"
            f"ControlMaster auto\nControlPath {folder}/peer-%p\nControlPersist 600\n"
        )
        (folder / "peers.conf").write_text("".join([*blocks, shared]))
        (folder / "known_hosts").write_text("".join(f"[127.0.0.1]:{s.port} {s.host_key}\n" for s in servers.values()))

    def ssh(self, name: str) -> None:
        subprocess.run([*self._ssh, name, "true"], stdin=subprocess.DEVNULL, check=True)

    def parallel_ssh(self) -> None:
        with ThreadPoolExecutor(TARGETS) as threads:
            list(threads.map(self.ssh, self._names))

    def ansible(self, program: Path, module: str) -> None:
        """At its best: pipelining, a fork for each target, and no search for the interpreter."""
        variables = {
            "PATH": os.environ["PATH"],
            "LC_ALL": "C.UTF-8",
            "HOME": str(self._folder),
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_SSH_ARGS": " ".join(self._ssh[1:]),
            "ANSIBLE_PYTHON_INTERPRETER": str(program.with_name("python")),
        }
        argv = [program, "all", "-i", ",".join(self._names), "-f", str(TARGETS), "-m", module, "-a", "true"]
        done = subprocess.run(argv, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert (done.returncode, done.stdout.count("| rc=0 >>")) == (0, TARGETS), done.stdout + done.stderr

    def disconnect(self) -> None:
        for name in self._names:
            subprocess.run([*self._ssh, "-O", "exit", name], capture_output=True)


@contextmanager
def _peers(folder: Path, servers: dict[str, Sshd]) -> Iterator[Peers]:
    peers = Peers(folder, servers)
    try:
        yield peers
    finally:
        peers.disconnect()
