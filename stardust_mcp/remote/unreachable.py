"""Why a script did not start, read from what ssh said."""

import os
import re
from enum import StrEnum

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.target import Target


class Stage(StrEnum):
    NAME = "name"
    TCP = "tcp"
    HOST_KEY = "host_key"
    LOGIN = "login"
    SUDO = "sudo"  # only a connection test gets this far
    OTHER = "other"


class Unreachable(Failed):
    """The script provably did not start, so it is safe to send again."""

    def __init__(self, message: str, stage: Stage = Stage.OTHER, *, transient: bool = False) -> None:
        super().__init__(message, stage=stage.value)
        self.stage = stage
        self.transient = transient  # another attempt, at once, may well succeed


class ProxyEnded(Unreachable):
    """A proxy from the user's ssh config ended, and ssh did not pass on why."""


_SIGNS = (
    (Stage.HOST_KEY, r"Host key verification failed|HOST IDENTIFICATION HAS CHANGED|no matching host key type"),
    (Stage.NAME, r"Could not resolve hostname|open failed: .*(not known|name resolution|No address associated)"),
    (Stage.LOGIN, r"Permission denied \(|Too many authentication failures"),
    (Stage.TCP, r"connect to host|open failed|banner exchange|kex_exchange_identification|Connection timed out"),
)
# How sshd sheds connections past MaxStartups, and how a shared connection ends under a new session.
_TRANSIENT = r"kex_exchange_identification|Connection (reset|closed) by|mux_client_|Broken pipe"
_PROXY_ENDED = "by UNKNOWN port 65535"  # a proxy has no address


def explain(target: Target, hop: Target, said: str) -> Unreachable:
    """The failure to reach `target`, given what ssh said about `hop`: the target itself or a jump before it."""
    stage, line = _classify(said)
    if stage == Stage.HOST_KEY:
        line = _host_key_advice(hop, changed="HAS CHANGED" in said or bool(hop.host_keys))
    elif stage == Stage.LOGIN:
        line = f"login was refused ({line.rstrip('.')}). {_login_advice(hop, said)}"
    transient = stage in (Stage.TCP, Stage.OTHER) and bool(re.search(_TRANSIENT, line))
    where, kind = heading(target, hop), Unreachable
    if _PROXY_ENDED in said and not target.jump:
        if transient:
            kind = ProxyEnded
        elif "open failed" not in said:  # which is the proxy speaking of the target
            where += ": at the jump host in its ssh config"
    return kind(f"{where}: {line.rstrip('.')}.", stage, transient=transient)


def names_a_cause(said: str) -> bool:
    return _classify(said)[0] != Stage.OTHER


def heading(target: Target, hop: Target) -> str:
    if hop is not target:
        return f"Cannot reach {target.name}: at jump host {hop.name}"
    return f"Cannot reach {target.name}" + (f" through {target.jump.name}" if target.jump else "")


def _classify(said: str) -> tuple[Stage, str]:
    lines = [line.strip() for line in said.splitlines() if line.strip()]
    for stage, sign in _SIGNS:
        for line in lines:
            if re.search(sign, line):
                return stage, line[:300]
    return Stage.OTHER, " ".join(lines[-3:])[-500:] or "the session ended before a shell started"


def _login_advice(hop: Target, said: str) -> str:
    if missing := [path for path in hop.identity_files if not os.access(path, os.R_OK)]:
        return f"The key file {', '.join(missing)} is missing or cannot be read"
    if refused := re.search(r'Load key "(.+)": (.+)', said):
        return f"ssh cannot use the key file {refused[1]}: {refused[2].strip()}"
    return "Check the user, and that it authorizes our public key"


def _host_key_advice(hop: Target, *, changed: bool) -> str:
    if hop.host_keys is not None:
        remedy = f"run `stardust-mcp node trust {hop.name}{' --replace' if changed else ''}`"
    else:
        remedy = "connect once with ssh to record it in known_hosts"
    if changed:
        return f"its host key has changed, which can mean an attack. If the change is expected, {remedy}"
    return f"its host key is not trusted yet. Check the fingerprint, and {remedy}"
