"""Many real sshd servers, with the platform and its peers connected to them."""

import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.client import Client
from tests.support.machine import Machine
from tests.support.sshd import Sshd

ANSIBLE = "ansible-core==2.19.15"


@contextmanager
def platform(folder: Path, servers: dict[str, Sshd], *serve_flags: str, **node_fields: object) -> Iterator[Client]:
    """A worker, if there is one, probes each node once and no more."""
    machine = Machine(folder / "home", STARDUST_SSH_CONFIG=os.devnull, STARDUST_PROBE_INTERVAL=3600)
    nodes = [
        {"name": name, "host": "127.0.0.1", "port": sshd.port, "user": sshd.user, "host_key": sshd.host_key}
        for name, sshd in servers.items()
    ]
    machine.apply(nodes=[node | {"tags": ["all"]} | node_fields for node in nodes])
    public_key, secret = machine.run("node", "public-key"), machine.issue()
    for sshd in servers.values():
        sshd.authorize(public_key)
    server = machine.serve(*serve_flags)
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
        with ThreadPoolExecutor(len(self._names)) as threads:
            list(threads.map(self.ssh, self._names))

    def ansible(self, program: Path, module: str) -> None:
        assert self.run_ansible(program, "all", "-m", module, "-a", "true").count("| rc=0 >>") == len(self._names)

    def run_ansible(self, program: Path, *arguments: str) -> str:
        """At its best: pipelining, a fork for each target, and no search for the interpreter."""
        variables = {
            "PATH": os.environ["PATH"],
            "LC_ALL": "C.UTF-8",
            "HOME": str(self._folder),
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_SSH_ARGS": " ".join(self._ssh[1:]),
            "ANSIBLE_PYTHON_INTERPRETER": str(program.with_name("python")),
        }
        argv = [program, "-i", ",".join(self._names), "-f", str(len(self._names)), *arguments]
        done = subprocess.run(argv, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def disconnect(self) -> None:
        for name in self._names:
            subprocess.run([*self._ssh, "-O", "exit", name], capture_output=True)


@contextmanager
def connected_peers(folder: Path, servers: dict[str, Sshd]) -> Iterator[Peers]:
    peers = Peers(folder, servers)
    try:
        yield peers
    finally:
        peers.disconnect()
