"""A host as a file describes it, and the bastions in front of it."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stardust_mcp.fleet.models import MAX_JUMPS
from stardust_mcp.protocol.failures import Failed

MAX_HOSTS = 10_000

_HOP = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:@]+))(?::(?P<port>[0-9]+))?")


@dataclass(eq=False)
class Host:
    name: str
    values: dict[str, Any] = field(default_factory=dict)  # as the row of a node in an inventory has them
    via: str = ""  # as ProxyJump has it
    jump: "Host | None" = None
    problem: str = ""  # why it cannot become a node

    @property
    def address(self) -> tuple[str, str]:
        return self.values.get("host", "").lower(), self.values.get("port") or "22"


@dataclass(frozen=True)
class Hop:
    name: str
    user: str
    port: str


def require_few(count: int) -> None:
    if count > MAX_HOSTS:
        raise Failed(f"The file names {count} hosts, and the limit is {MAX_HOSTS}. Nothing was changed.")


def jump_in(proxy_command: str) -> str:
    """The ProxyJump that does the same as `ssh -W %h:%p bastion`, its older spelling. Raises ValueError for others."""
    words = iter(shlex.split(proxy_command))
    options, rest = {}, []
    for word in words:
        if word in ("-W", "-p", "-l"):
            options[word] = next(words, "")
        elif word not in ("-q", "-T", "-x", "-a", "exec"):
            rest.append(word)
    if len(rest) != 2 or rest[0].rpartition("/")[2] != "ssh" or options.get("-W") not in ("%h:%p", "[%h]:%p"):
        raise ValueError("its ProxyCommand is not a plain jump. Add it by hand, with STARDUST_SSH_CONFIG for the proxy")
    user, port = options.get("-l"), options.get("-p")
    return (f"{user}@" if user else "") + rest[1] + (f":{port}" if port else "")


def link_jumps(hosts: list[Host], resolve: Callable[[Hop], Host]) -> list[Host]:
    """Sets each `jump`. Returns the hosts, with the bastions that the file does not list, each after its jump."""
    linker = _Linker(hosts, resolve)
    for host in hosts:
        linker.link(host, MAX_JUMPS)
    return list(linker.linked)


class _Linker:
    def __init__(self, hosts: list[Host], resolve: Callable[[Hop], Host]) -> None:
        self.linked: dict[Host, None] = {}
        self._resolve = resolve
        self._names = {host.name.lower() for host in hosts}
        self._bastions: dict[tuple[Hop, Host | None], Host] = {}
        self._at: dict[tuple[str, str], list[Host]] = {}
        for host in hosts:
            self._at.setdefault(host.address, []).append(host)

    def link(self, host: Host, jumps_left: int) -> None:
        if host in self.linked:
            return
        try:
            for written in host.via.split(",") if host.via and not host.problem else ():
                if jumps_left <= 0:
                    raise ValueError(f"its jumps go round in a circle, or are more than {MAX_JUMPS}")
                host.jump = self._bastion(_hop(written), host.jump, jumps_left := jumps_left - 1)
        except ValueError as error:
            host.problem = str(error)
        self.linked[host] = None

    def _bastion(self, hop: Hop, behind: Host | None, jumps_left: int) -> Host:
        """Like ssh, only the first hop of a chain keeps a jump of its own."""
        if (hop, behind) not in self._bastions:
            wanted = self._resolve(hop)
            if wanted.problem:
                raise ValueError(f"its jump {hop.name}: {wanted.problem}")
            self._bastions[hop, behind] = self._listed(wanted, behind, jumps_left) or self._add(wanted, behind)
        bastion = self._bastions[hop, behind]
        self.link(bastion, jumps_left)
        return bastion

    def _listed(self, wanted: Host, behind: Host | None, jumps_left: int) -> Host | None:
        user = wanted.values.get("user")
        for host in sorted(self._at.get(wanted.address, []), key=lambda host: host.name != wanted.name):
            if user not in (None, "", host.values.get("user")):
                continue
            if behind is None and host.via == wanted.via:
                return host
            if behind and host.via:
                self.link(host, jumps_left)
                if host.jump is behind:
                    return host
        return None

    def _add(self, wanted: Host, behind: Host | None) -> Host:
        if behind:
            wanted.via, wanted.jump = "", behind
        if wanted.name.lower() in self._names:
            user = wanted.values.get("user")
            wanted.name = f"{user}@" * bool(user) + f"{wanted.name}:{wanted.address[1]}"
            wanted.name += f" via {behind.name}" if behind else ""
        self._names.add(wanted.name.lower())
        return wanted


def _hop(written: str) -> Hop:
    if not (match := _HOP.fullmatch(written.strip())):
        raise ValueError(f"its jump {written[:80]!r} is not [user@]host[:port]")
    return Hop(match["address"] or match["name"], match["user"] or "", match["port"] or "")
