"""Meeting a target for the first time: its host key, and how far a connection gets."""

import base64
import hashlib
import subprocess
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stardust_mcp.protocol.failures import Failure, InvalidParams
from stardust_mcp.remote import ssh
from stardust_mcp.remote.channels import as_ssh
from stardust_mcp.remote.child import environment
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.output import decode
from stardust_mcp.remote.shell import sh
from stardust_mcp.remote.target import Kind, Target
from stardust_mcp.remote.unreachable import Stage, Unreachable, heading

# A rule for particular commands is enough, and `sudo -l` succeeds without a password when there is one.
_SUDO = sh("sudo -n true 2>/dev/null || sudo -n -l >/dev/null")


@dataclass(frozen=True)
class HostKey:
    line: str  # "type base64", as `Target.host_keys` takes it

    @property
    def type(self) -> str:
        return self.line.split()[0]

    @property
    def fingerprint(self) -> str:
        """As `ssh-keygen -l` prints it."""
        digest = hashlib.sha256(base64.b64decode(self.line.split()[1])).digest()
        return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


@dataclass(frozen=True)
class Verdict:
    failed_stage: Stage | None
    message: str

    @property
    def ok(self) -> bool:
        return self.failed_stage is None


def fetch_host_keys(connector: Connector, target: Target, *, timeout: float = 30) -> tuple[HostKey, ...]:
    """The key that the target presents, for a person to compare and pin. Its jumps must be trusted already.

    ssh-keyscan knows neither jumps nor ssh_config, so this asks ssh itself, and offers no credentials.
    """
    if target.kind == Kind.LOCAL:
        raise InvalidParams(f"{target.name} is this machine, and has no host key.")
    target = as_ssh(target)
    return connector.retrying(lambda: _fetch(connector, target, timeout), timeout)


def check_connection(connector: Connector, target: Target, *, timeout: float = 30) -> Verdict:
    """Connect afresh, since a shared connection would hide a key that has been revoked."""
    fresh = Connector(connector.options.unshared(), redact=connector.redact, cancel=connector.cancel)
    stage = Stage.OTHER
    try:
        done = fresh.run(target, _SUDO if target.sudo else sh("true"), timeout=timeout)
        if target.sudo and done.exit_code is not None:
            stage = Stage.SUDO
        done.check(f"use {'sudo' if target.sudo else 'a shell'} on {target.name}")
    except Failure as failure:
        return Verdict(failure.stage if isinstance(failure, Unreachable) else stage, failure.message)
    return Verdict(None, f"Reached {target.name} in {done.duration_ms} ms{', and sudo works' * target.sudo}.")


def _fetch(connector: Connector, target: Target, timeout: float) -> tuple[HostKey, ...]:
    options = connector.options
    with tempfile.TemporaryDirectory(dir=options.folder()) as folder, closing(ssh.Dial(options, target)) as dial:
        known_hosts, log = Path(folder, "known_hosts"), Path(folder, "log")
        known_hosts.touch()
        flags = [*ssh.NOT_SHARED, "-o", "PreferredAuthentications=none", "-o", "HashKnownHosts=no"]
        argv = dial.argv(flags, trust=ssh.trust_only(known_hosts, checking="accept-new"))
        try:
            with log.open("wb") as said:
                env = environment(ssh.ENVIRONMENT)
                subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=said, stderr=said, env=env, timeout=timeout)
        except subprocess.TimeoutExpired:
            raise Unreachable(f"{heading(target, target)}: timed out while connecting.", Stage.TCP) from None
        except OSError as error:
            raise Unreachable(f"{heading(target, target)}: cannot run {argv[0]}: {error.strerror}.") from error
        keys = tuple(HostKey(" ".join(line.split()[1:3])) for line in known_hosts.read_text().splitlines())
        if not keys:
            raise dial.failure(connector.redact(decode(log.read_bytes())))
        return keys
