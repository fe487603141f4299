"""A host as a file describes it, and the bastions in front of it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from stardust_mcp.fleet.models import MAX_JUMPS
from stardust_mcp.protocol.failures import Failed

MAX_HOSTS = 10_000


@dataclass(frozen=True)
class Hop:
    name: str
    user: str = ""
    port: str = ""
    keys: tuple[str, ...] = ()


@dataclass(eq=False)
class Host:
    name: str
    values: dict[str, Any] = field(default_factory=dict)  # as the row of a node in an inventory has them
    via: tuple[Hop, ...] | None = None  # None where the file cannot say
    keys: list[str] = field(default_factory=list)  # the key files that it names, in order
    default_keys: tuple[str, ...] = ()  # those that ssh tries when it names none
    notes: list[str] = field(default_factory=list)
    jump: "Host | None" = None
    problem: str = ""  # why it cannot become a node

    @property
    def address(self) -> tuple[str, str]:
        return self.values.get("host", "").lower(), self.values.get("port") or "22"


def require_few(count: int) -> None:
    if count > MAX_HOSTS:
        raise Failed(f"The file names {count} hosts, and the limit is {MAX_HOSTS}. Nothing was changed.")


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
            for hop in host.via if host.via and not host.problem else ():
                if jumps_left <= 0:
                    raise ValueError(f"its jumps go round in a circle, or are more than {MAX_JUMPS}")
                host.jump = self._bastion(hop, host.jump, jumps_left := jumps_left - 1)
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
        bastion.keys = list(dict.fromkeys([*bastion.keys, *hop.keys]))
        self.link(bastion, jumps_left)
        return bastion

    def _listed(self, wanted: Host, behind: Host | None, jumps_left: int) -> Host | None:
        user = wanted.values.get("user")
        for host in sorted(self._at.get(wanted.address, []), key=lambda host: host.name != wanted.name):
            if user not in (None, "", host.values.get("user")):
                continue
            if behind is None and (host.via or ()) == (wanted.via or ()):
                return host
            if behind and host.via:
                self.link(host, jumps_left)
                if host.jump is behind:
                    return host
        return None

    def _add(self, wanted: Host, behind: Host | None) -> Host:
        if behind:
            wanted.via, wanted.jump = (), behind
        else:  # another host may spell it differently
            self._at.setdefault(wanted.address, []).append(wanted)
        if wanted.name.lower() in self._names:
            user = wanted.values.get("user")
            wanted.name = f"{user}@" * bool(user) + f"{wanted.name}:{wanted.address[1]}"
            wanted.name += f" via {behind.name}" if behind else ""
        self._names.add(wanted.name.lower())
        return wanted
