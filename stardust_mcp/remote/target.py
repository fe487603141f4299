"""A machine that scripts can be run on, and how a caller's words select one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from stardust_mcp.protocol.failures import InvalidParams

WSL_SSH_PORT = 2222

_ADDRESS = re.compile(r"[\w:][\w.:%+-]*")
_WITH_PORT = re.compile(r"[^:]*:[^:]*")  # an IPv6 address has two colons or more
_ACCOUNT = re.compile(r"\w[\w.@\\+-]*\$?")
_MAX_LISTED = 30


class Kind(StrEnum):
    SSH = "ssh"
    WSL = "wsl"
    LOCAL = "local"


class Channel(StrEnum):
    """How a WSL distribution is entered."""

    AUTO = "auto"
    WSL = "wsl"
    SSH = "ssh"


@dataclass(frozen=True, kw_only=True)
class Target:
    id: str
    name: str
    kind: Kind = Kind.SSH
    host: str = ""
    port: int | None = None
    user: str = ""
    identity_file: str = ""
    other_identity_files: tuple[str, ...] = ()
    ssh_config_host: str = ""
    # Pinned "type base64" lines, and then the only keys trusted. None leaves it to the user's known_hosts.
    host_keys: tuple[str, ...] | None = None
    strict_host_key_checking: bool = True
    jump: "Target | None" = None
    distro: str = ""
    channel: Channel = Channel.AUTO
    sudo: bool = False
    allow_mutations: bool = True
    readable_paths: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    services: tuple[str, ...] = ()
    timeout: float | None = None
    enabled: bool = True

    @property
    def destination(self) -> str:
        """What ssh is asked to dial."""
        return self.ssh_config_host or self.host

    @property
    def identity_files(self) -> list[str]:
        return [path for path in (self.identity_file, *self.other_identity_files) if path]

    def problem(self) -> str | None:
        """Why this target cannot be dialled. Hosts and users reach ssh's arguments and any ProxyCommand."""
        if self.kind == Kind.SSH and not self.destination:
            return "it has no host"
        if self.kind == Kind.SSH and not _ADDRESS.fullmatch(self.destination):
            return f"{self.destination[:80]!r} is not a host name or an address"
        if self.kind == Kind.SSH and not self.ssh_config_host and _WITH_PORT.fullmatch(self.host):
            return f"{self.host[:80]!r} holds a port, which has a field of its own"
        if self.kind == Kind.WSL and not _ADDRESS.fullmatch(self.distro):
            return f"{self.distro[:80]!r} is not the name of a WSL distribution"
        if self.user and not _ACCOUNT.fullmatch(self.user):
            return f"{self.user[:80]!r} is not a user name"
        if self.port is not None and not 0 < self.port < 65536:
            return f"port {self.port} is not between 1 and 65535"
        return None


class NoSuchTarget(InvalidParams):
    """Nothing matched. The platform answers this as it answers a node outside the caller's scope."""


def resolve(targets: Sequence[Target], wanted: str, *, exact: bool = False) -> Target:
    """The target with that id, else that name, else (unless `exact`) the only one that contains it."""
    wanted = wanted.strip()
    needle = wanted.casefold()
    if not needle:
        raise InvalidParams(f"target is required. Targets: {_names(targets)}")
    hits = [t for t in targets if t.id.casefold() == needle] or [t for t in targets if t.name.casefold() == needle]
    if not hits:
        hits = [t for t in targets if any(needle in word.casefold() for word in (t.id, t.name, t.host))]
        if hits and exact:
            raise InvalidParams(f"This call needs a target's exact id or name. {wanted[:80]!r} is in: {_names(hits)}")
    if not hits:
        raise NoSuchTarget(f"no target matching {wanted[:80]!r}. Targets: {_names(targets)}")
    if len(hits) > 1:
        raise InvalidParams(f"{wanted[:80]!r} is ambiguous: it matches {len(hits)} targets: {_names(hits)}")
    return hits[0]


def _names(targets: Sequence[Target]) -> str:
    listed = ", ".join(t.id if t.id == t.name else f"{t.name} ({t.id})" for t in targets[:_MAX_LISTED])
    more = len(targets) - _MAX_LISTED
    return f"{listed} and {more} more" if more > 0 else listed or "none"
