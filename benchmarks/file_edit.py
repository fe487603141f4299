"""file_edit against Ansible's lineinfile: one line of a validated file, node by node, on warm connections."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from benchmarks.environments import environment_with
from benchmarks.figures import Figure, median_ms, progress
from benchmarks.ssh_fleet import ANSIBLE, connected_peers, platform
from tests.support.sshd import Sshd

TARGETS, ROUNDS = 50, 3
PATH = "/proc/self/cwd/app.conf"  # in the home of each sshd, so that every target has a file of its own
VALIDATE = "grep -q ^workers"


def run() -> Iterator[Figure]:
    playbook = environment_with("ansible", ANSIBLE) / "ansible-playbook"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # short enough for sockets
        progress(f"starting {TARGETS} sshd servers")
        servers = {f"t{n}": stack.enter_context(Sshd(folder / f"t{n}")) for n in range(TARGETS)}
        files, versions = [sshd.home / "app.conf" for sshd in servers.values()], count(1)
        for file in files:
            file.write_text(_config(0))
        peers = stack.enter_context(connected_peers(folder, servers))
        rule = {"path": PATH, "validate": f'{VALIDATE} "$FILE"'}
        client = stack.enter_context(platform(folder, servers, writable_paths=[rule]))

        def ours() -> None:
            version = next(versions)
            edits = [{"old": f"workers {version - 1};", "new": f"workers {version};"}]
            assert client.invoke("file_edit", tag="all", path=PATH, edits=edits, timeout=100)["status"] == "succeeded"
            assert {file.read_text() for file in files} == {_config(version)}

        def theirs() -> None:
            version = next(versions)
            path = f"{folder}/{{{{ inventory_hostname }}}}/home/app.conf"
            task = {"path": path, "regexp": "^workers ", "line": f"workers {version};", "validate": f"{VALIDATE} %s"}
            play = {"hosts": "all", "serial": 1, "gather_facts": False, "tasks": [{"lineinfile": task}]}
            (folder / "play.json").write_text(json.dumps([play]))
            peers.run_ansible(playbook, str(folder / "play.json"))
            assert {file.read_text() for file in files} == {_config(version)}

        ms = median_ms({"ours": ours, "theirs": theirs}, ROUNDS)
        basis = f"{ms['ours']:,.0f} and {ms['theirs']:,.0f} ms on {TARGETS} targets"
        yield Figure("speed of file_edit, against lineinfile", ms["theirs"] / ms["ours"], "times", basis, at_least=5)


def _config(workers: int) -> str:
    return "".join(f"option_{n} on;\n" for n in range(100)) + f"password=not-shown\nworkers {workers};\n"
