"""A Debian machine under qemu, with systemd, journald, sudo and dockerd. It has no network but one loopback port."""

import hashlib
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from stardust_mcp.remote.target import Target
from tests.support.programs import eventually, free_port, require
from tests.support.sshd import NO_SSH_CONFIG

ROOT = Path(__file__).parents[2]
_BUILD = Path(__file__).with_name("build.sh")


def image():
    """The folder with the disk, kernel and key. It is built again when the script or the requirements change."""
    folder = user_cache_path("stardust-mcp") / "vm"
    inputs = hashlib.sha256(_BUILD.read_bytes() + (ROOT / "requirements.txt").read_bytes()).hexdigest()
    stamp = folder / "inputs"
    if not stamp.exists() or stamp.read_text() != inputs:
        require("mmdebstrap")
        subprocess.run([_BUILD, folder], env=os.environ | {"PYTHON": sys.executable}, check=True)
        stamp.write_text(inputs)
    return folder


@contextmanager
def boot(folder):
    """A fresh machine: nothing is written to the image. `folder` gets the console's output."""
    qemu, built, port = require("qemu-system-x86_64"), image(), free_port()
    options = {
        "-m": "1536",
        "-display": "none",
        "-serial": f"file:{folder}/console",
        "-kernel": built / "kernel",
        # Emulation on a busy host can outlast systemd's usual limits.
        "-append": "root=/dev/nvme0n1 rw console=ttyS0 quiet mitigations=off systemd.default_timeout_start_sec=600",
        "-drive": f"file={built}/disk,format=raw,if=none,id=disk,snapshot=on",
        "-device": "nvme,drive=disk,serial=disk",
        "-nic": f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22",
    }
    argv = [qemu, "-nodefaults", "-no-reboot", *(word for pair in options.items() for word in pair)]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as process:
        try:
            machine = VirtualMachine(folder, port, built / "key")
            eventually(lambda: process.poll() is not None or machine.answers(), timeout=900)
            assert process.poll() is None, Path(folder, "console").read_text()
            machine.run("systemctl start docker")
            yield machine
        finally:
            process.kill()


class VirtualMachine:
    """The key opens every account."""

    def __init__(self, folder, port, key):
        self.port, self.identity_file = port, str(key)
        self._known_hosts = Path(folder, "known_hosts")
        options = [
            f"UserKnownHostsFile={self._known_hosts}",
            "HashKnownHosts=no",
            "UpdateHostKeys=no",
            "StrictHostKeyChecking=accept-new",
            "BatchMode=yes",
            "ConnectTimeout=30",
            f"ControlPath={folder}/ssh",
            "ControlMaster=auto",
            "ControlPersist=600",
        ]
        self._ssh = ["ssh", *NO_SSH_CONFIG, *(f"-o{option}" for option in options), "-i", key, "-p", str(port)]

    @property
    def host_key(self):
        return self._known_hosts.read_text().split(None, 1)[1].strip()

    def answers(self):
        return self._run("true", b"").returncode == 0

    def run(self, script, stdin=b""):
        """As root, and without any of the product's code. Returns what it printed."""
        done = self._run(f"set -e\n{script}", stdin)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode().strip()

    def write(self, path, text):
        self.run(f"cat >{path}", text.encode())

    def add_unit(self, name, *settings):
        self.write(f"/etc/systemd/system/{name}.service", "\n".join(["[Service]", *settings, ""]))
        self.run("systemctl daemon-reload")

    @contextmanager
    def changed(self, script, undo):
        self.run(script)
        try:
            yield
        finally:
            self.run(undo)

    def target(self, user, **fields):
        reach = {"port": self.port, "identity_file": self.identity_file, "host_keys": (self.host_key,)}
        return Target(id="vm", name="vm", host="127.0.0.1", user=user, **reach, **fields)

    def _run(self, script, stdin):
        return subprocess.run([*self._ssh, "root@127.0.0.1", script], input=stdin, capture_output=True)
