"""Whether a host accepts one particular key, found out by a login of its own.

That a login works proves nothing: ssh adds the identity files of its config to ours, and no flag takes them away. So
our key is offered first, and the verdict is read from ssh's debug log.
"""

import re
import secrets
import subprocess
import tempfile
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote import ssh
from stardust_mcp.remote.child import environment
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.enrolment import HostKey
from stardust_mcp.remote.output import decode
from stardust_mcp.remote.target import Target
from stardust_mcp.remote.unreachable import Stage, Unreachable, heading

_SETTINGS = ("LogLevel=DEBUG1", "IdentityAgent=none", "PreferredAuthentications=publickey", "PubkeyAuthentication=yes")

_OFFER = re.compile(r"^debug1: Offering (?=.*public key)", re.MULTILINE)
_ACCEPTED = re.compile(r"^debug1: Server accepts key", re.MULTILINE)
_DECLINED = re.compile(r"^debug1: Authentications that can continue|Too many authentication failures", re.MULTILINE)
_AUTHENTICATED = re.compile(r"^Authenticated to ", re.MULTILINE)
_SOURCE = re.compile(r"^debug1: Remote: (/.*):\d+: key options:", re.MULTILINE)


@dataclass(frozen=True)
class KeyPair:
    public: str  # a line for authorized_keys
    identity_file: str


@dataclass(frozen=True)
class Login:
    has_shell: bool  # a bastion may allow forwarding alone
    keys_file: str  # where sshd found the key. Empty unless it is OpenSSH 7.7 or later


def fingerprint(public: str) -> str:
    return HostKey(public).fingerprint


def log_in(connector: Connector, target: Target, key: KeyPair, *, timeout: float) -> Login | None:
    """None only if the target itself was offered the key and refused it. Its jumps use their usual keys."""
    alone = replace(target, identity_file=key.identity_file, other_identity_files=())
    return connector.retrying(lambda: _log_in(connector, alone, key.public, timeout), timeout)


def _log_in(connector: Connector, target: Target, public: str, timeout: float) -> Login | None:
    options, word = connector.options, secrets.token_hex(8).encode()
    # The key's type shuts out certificates, which ssh would offer first.
    settings = (*_SETTINGS, f"PubkeyAcceptedKeyTypes={public.split()[0]}")
    with tempfile.TemporaryDirectory(dir=options.folder()) as folder, closing(ssh.Dial(options, target)) as dial:
        log, output = Path(folder, "log"), Path(folder, "output")
        log.touch()
        argv = dial.argv([*ssh.NOT_SHARED, "-E", str(log), *(part for each in settings for part in ("-o", each))])
        ended = False
        try:
            with output.open("wb") as printed, suppress(subprocess.TimeoutExpired):
                script = b"printf '%%s-ran' %b\n" % word
                env = environment(ssh.ENVIRONMENT)
                subprocess.run(argv, input=script, stdout=printed, stderr=printed, env=env, timeout=timeout)
                ended = True
        except OSError as error:
            raise Unreachable(f"{heading(target, target)}: cannot run {argv[0]}: {error.strerror}.") from error
        with output.open("rb") as written:
            logged, said = decode(log.read_bytes()), written.read(2**20)

        answer = next((each for each in _OFFER.split(logged)[1:] if fingerprint(public) in each.split("\n")[0]), "")
        if _ACCEPTED.search(answer):
            if _AUTHENTICATED.search(answer):
                source = _SOURCE.findall(answer)
                return Login(has_shell=word + b"-ran" in said, keys_file=source[-1] if source else "")
        elif _DECLINED.search(answer):
            return None
        if _AUTHENTICATED.search(logged):
            raise Failed(f"{target.name} let us in, but not by this key alone, so the key cannot be tested.")
        if not ended:
            raise Unreachable(f"{heading(target, target)}: timed out while connecting.", Stage.TCP)
        messages = [line for line in logged.splitlines() if not line.startswith(("debug", "OpenSSH_"))]
        raise dial.failure(connector.redact("\n".join([decode(said), *messages])))
