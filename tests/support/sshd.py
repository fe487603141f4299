"""A real sshd on loopback, run as the current user, with keys and a HOME of its own."""

import os
import pwd
import shlex
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from stardust_mcp.remote.target import Target
from tests.support import stand_ins
from tests.support.programs import eventually, free_port, require

# For Options.ssh_flags, so that the client reads neither the user's nor the system's ssh_config.
NO_SSH_CONFIG = ("-F", os.devnull)


def generate_key(path):
    """Write a key pair and return the public half as "type base64"."""
    subprocess.run([require("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text().strip()


class Sshd:
    """`shell` stands in for the login shell, `env` is added to each session's, `config` to sshd_config."""

    def __init__(self, folder, *, shell=None, env=None, config=""):
        self.folder = Path(folder)
        self.home = self.folder / "home"
        self.home.mkdir(parents=True)
        self.port = free_port()
        self.user = pwd.getpwuid(os.getuid()).pw_name
        self.identity_file = str(self.folder / "identity")
        self.host_key = generate_key(self.folder / "host_key")
        self.log = self.folder / "sshd.log"
        self._process = None
        self.authorize(generate_key(self.identity_file))
        stand_ins.crontab(self.folder / "cron")
        path = f"{self.folder}/cron:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        env = {"HOME": self.home, "PATH": path, "DOCKER_HOST": f"unix://{self.folder}/docker.sock", **(env or {})}
        variables = " ".join(f'"{name}={value}"' for name, value in env.items())
        login = (
            f'exec {shlex.quote(str(shell))} -c "$SSH_ORIGINAL_COMMAND"' if shell else 'eval "$SSH_ORIGINAL_COMMAND"'
        )
        (self.folder / "sshd_config").write_text(
            f"""{config}
ListenAddress 127.0.0.1:{self.port}
HostKey "{self.folder}/host_key"
AuthorizedKeysFile "{self.folder}/authorized_keys"
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserRC no
KexAlgorithms curve25519-sha256
SetEnv {variables}
ForceCommand cd && {login}
"""
        )

    def authorize(self, public_key):
        with (self.folder / "authorized_keys").open("a") as keys:
            keys.write(public_key.strip() + "\n")

    def target(self, **overrides):
        fields = {
            "id": "box",
            "name": "box",
            "host": "127.0.0.1",
            "port": self.port,
            "user": self.user,
            "identity_file": self.identity_file,
            "host_keys": (self.host_key,),
        }
        return Target(**{**fields, **overrides})

    def start(self):
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # a root sshd does not start without it
        argv = [require("sshd"), "-D", "-f", self.folder / "sshd_config", "-E", self.log]
        self._process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True)
        eventually(self._listening)
        return self

    def stop(self):
        """End the server and its connections. What a session left running is not touched."""
        if self._process:
            self.signal(signal.SIGKILL)
            self._process.wait()
            self._process = None

    def signal(self, number, *, listener=True):
        """Signal the listener and every sshd under it: SIGSTOP freezes the server, SIGCONT thaws it."""
        table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,comm="], capture_output=True, text=True, check=True)
        rows = [line.split(None, 2) for line in table.stdout.splitlines()]
        family = [self._process.pid]
        for parent in family:
            family += [int(pid) for pid, ppid, name in rows if int(ppid) == parent and "sshd" in name]
        for pid in family if listener else family[1:]:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def logins(self):
        return self.log.read_text().count("Accepted publickey")

    def _listening(self):
        assert self._process.poll() is None, self.log.read_text()
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
