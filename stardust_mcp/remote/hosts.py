"""Hosts in the one spelling that every resolver reads alike, and rules that match them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Host = str | IPv4Address | IPv6Address

_LABEL = r"[a-z0-9_][a-z0-9_-]{0,62}"
_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*\.?")
# The C library takes 127.1, 0177.0.0.1 and 0x7f000001 as addresses.
_ENDS_IN_A_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)\.?$")
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):([0-9]{1,5})")


def parse_host(text: str) -> Host:
    """An address, or a name in lower case. Raises ValueError."""
    with suppress(ValueError):
        address = IPv6Address(text[1:-1]) if text[:1] + text[-1:] == "[]" else ip_address(text)
        if "%" not in text:
            return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
    name = text.lower()
    if not text.isascii() or len(name) > 254 or not _NAME.fullmatch(name):
        raise ValueError(f"{text[:80]!r} is not a host name in ASCII, or an IP address")
    if _ENDS_IN_A_NUMBER.search(name):
        raise ValueError(f"{text[:80]!r} is not an IP address in its usual form, such as 192.0.2.1")
    return name


def is_loopback(host: Host) -> bool:
    return host == "localhost" if isinstance(host, str) else host.is_loopback


@dataclass(frozen=True)
class HostRule:
    """A name, `*.domain`, an address or a network, each with an optional `:port`. No name is resolved."""

    hosts: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "HostRule":
        """Raises ValueError."""
        with_port = _WITH_PORT.fullmatch(text)
        hosts, port = (with_port[1], int(with_port[2])) if with_port else (text, None)
        if port is not None and not 0 < port < 65536:
            raise ValueError(f"port {port} is not between 1 and 65535")
        if "/" in hosts:
            return cls(ip_network(hosts.strip("[]")), port)
        host = parse_host(hosts.removeprefix("*."))
        if hosts.startswith("*.") and not isinstance(host, str):
            raise ValueError("*. goes before a domain")
        return cls(hosts.lower() if isinstance(host, str) else ip_network(host), port)

    def matches(self, host: Host, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if not isinstance(self.hosts, str):
            return not isinstance(host, str) and host in self.hosts
        if self.hosts.startswith("*."):
            return isinstance(host, str) and host.endswith(self.hosts[1:])
        return host == self.hosts
