"""The command line of the system's OpenSSH client."""

import hashlib
import math
import os
import secrets
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stardust_mcp.remote.options import Options
from stardust_mcp.remote.target import Target
from stardust_mcp.remote.unreachable import Stage, Unreachable, explain, heading, names_a_cause

# ssh runs a ProxyCommand with $SHELL, and a service account's is often nologin.
ENVIRONMENT = {"SHELL": "/bin/sh"}
NOT_SHARED = ("-o", "ControlMaster=no", "-o", "ControlPath=none")

_KEY_ALIAS = "stardust-node"
_SOCKET_PREFIX = "ssh-"


class Dial:
    """One attempt to reach a target, through its jumps if it has any."""

    def __init__(self, options: Options, target: Target) -> None:
        self._options = options
        self._target = target
        self._hops = [target]  # the first to be dialled comes first
        while jump := self._hops[0].jump:
            self._hops.insert(0, jump)
        for hop in self._hops:
            if problem := hop.problem():
                raise Unreachable(f"{heading(target, hop)}: {problem}.", Stage.NAME)
            if hop is not target and not hop.enabled:
                raise Unreachable(f"{heading(target, hop)}: it is disabled.")
        # ssh discards a proxy's stderr when the connection is to persist, so each jump writes to a file.
        self._logs = [options.folder() / f"jump-{secrets.token_hex(8)}.log" for _ in self._hops[1:]]

    def identity(self) -> str:
        """All that decides whom a connection reaches and as whom. Any change to it means a new connection."""
        hops = [
            (h.destination, h.port, h.user, h.host_keys, h.strict_host_key_checking, h.identity_files, _keys_of(h))
            for h in self._hops
        ]
        return _digest(repr((hops, self._options.ssh_executable, self._options.ssh_flags)))

    def socket(self) -> Path:
        return self._options.socket_folder() / f"{_SOCKET_PREFIX}{self.identity()}"

    def shared(self, socket: Path) -> list[str]:
        persist = max(self._options.control_persist, 1)  # 0 would mean for ever
        return _settings(ControlMaster="auto", ControlPath=_path(socket), ControlPersist=str(persist))

    def argv(self, flags: Sequence[str], *, trust: Sequence[str] | None = None) -> list[str]:
        """The command that ends in `sh -s` on the target. `trust` replaces the target's own host key rules."""
        proxy: list[str] = []
        for hop, log in zip(self._hops, self._logs, strict=False):
            words = self._client(hop, [*NOT_SHARED, "-E", str(log), *proxy, *self._trust(hop)])
            command = shlex.join(words).replace("%", "%%")
            destination = shlex.quote(hop.destination).replace("%", "%%")
            proxy = _settings(ProxyCommand=f"{command} -W '[%h]:%p' -- {destination}")
        rules = self._trust(self._target) if trust is None else trust
        return [*self._client(self._target, [*flags, *proxy, *rules]), "--", self._target.destination, "sh", "-s"]

    def failure(self, said: str) -> Unreachable:
        """Blames the first hop that failed. A jump that could not open a channel is speaking of the hop after it."""
        for index, log in enumerate(self._logs):
            logged = log.read_text(errors="replace") if log.exists() else ""
            if names_a_cause(logged):
                return explain(self._target, self._hops[index + 1 if "open failed" in logged else index], logged)
        return explain(self._target, self._target, said)

    def close(self) -> None:
        for log in self._logs:
            log.unlink(missing_ok=True)

    def _client(self, hop: Target, flags: Sequence[str]) -> list[str]:
        # The first value of a setting wins: ours that must hold, then the operator's, then our defaults.
        words = [self._options.ssh_executable, "-T", *flags]
        words += _settings(BatchMode="yes", ClearAllForwardings="yes", RemoteCommand="none", LogLevel="INFO")
        if hop.port:
            words += ["-p", str(hop.port)]
        if hop.user:
            words += ["-l", hop.user]
        for path in hop.identity_files:
            words += _settings(IdentityFile=_path(path), IdentitiesOnly="yes")
        return [
            *words,
            *self._options.ssh_flags,
            *_settings(
                StrictHostKeyChecking="yes",
                ConnectTimeout=str(math.ceil(self._options.connect_timeout)),
                ServerAliveInterval="15",
                ServerAliveCountMax="3",
            ),
        ]

    def _trust(self, hop: Target) -> list[str]:
        if hop.host_keys is None:
            return [] if hop.strict_host_key_checking else trust_only(Path(os.devnull), checking="no")
        lines = "".join(f"{_KEY_ALIAS} {' '.join(key.split()[:2])}\n" for key in hop.host_keys)
        pinned = self._options.folder() / f"known-hosts-{_digest(lines)}"
        if not pinned.exists():
            draft = pinned.with_suffix(f".{secrets.token_hex(8)}")
            draft.write_text(lines)
            draft.replace(pinned)
        # Without a pin it is dialled only to tell a host that is down from one that waits to be trusted.
        no_login = [] if hop.host_keys else _settings(PreferredAuthentications="none")
        return [*trust_only(pinned, checking="yes"), *no_login]


def trust_only(known_hosts: Path, *, checking: str) -> list[str]:
    """Flags that shut out every other source of host keys."""
    return _settings(
        StrictHostKeyChecking=checking,
        UserKnownHostsFile=_path(known_hosts),
        GlobalKnownHostsFile=os.devnull,
        HostKeyAlias=_KEY_ALIAS,
        CheckHostIP="no",
        UpdateHostKeys="no",
        VerifyHostKeyDNS="no",
        NoHostAuthenticationForLocalhost="no",
    )


def sockets(options: Options) -> list[Path]:
    return list(options.socket_folder().glob(f"{_SOCKET_PREFIX}*"))


def end_master(options: Options, socket: Path, *, let_sessions_finish: bool) -> None:
    request = "stop" if let_sessions_finish else "exit"
    argv = [options.ssh_executable, "-F", os.devnull, *_settings(ControlPath=_path(socket)), "-O", request, "unused"]
    with suppress(subprocess.TimeoutExpired, OSError):
        if subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=1).returncode == 0:
            return
    socket.unlink(missing_ok=True)


def _settings(**settings: str) -> list[str]:
    return [word for name, value in settings.items() for word in ("-o", f"{name}={value}")]


def _path(path: Path | str) -> str:
    """A path as ssh's own parser wants it: it splits at spaces and expands %."""
    return '"' + Path(path).as_posix().replace("%", "%%").replace('"', '\\"') + '"'


def _keys_of(hop: Target) -> list[bytes]:
    keys = []
    for path in hop.identity_files:
        with suppress(OSError):
            keys.append(Path(path).read_bytes())
    return keys


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]
