"""What a check connects to. The node gets only a URL that is rebuilt from these parts, never the caller's text."""

import re
from dataclasses import dataclass
from ipaddress import IPv6Address
from urllib.parse import quote

from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.remote.hosts import Host, parse_host

_URL = re.compile(r"(?P<scheme>https?)://(?P<authority>[^/?#]*)(?P<path>[^?#]*)(?P<query>\?[^#]*)?(#.*)?", re.I | re.A)
_AUTHORITY = re.compile(r"(?P<host>\[.*\]|[^:]*)(:(?P<port>[0-9]{1,5}))?")
_AMBIGUOUS = re.compile(r"[\s\\\x00-\x1f\x7f\ud800-\udfff]")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Destination:
    host: Host
    port: int
    scheme: str = ""  # none: only connect
    path: str = ""
    query_left_out: bool = False

    @classmethod
    def of_port(cls, host: str, port: int) -> "Destination":
        return cls(_host(host.strip(), "host"), port)

    @classmethod
    def of_url(cls, url: str) -> "Destination":
        url = url.strip()
        if _AMBIGUOUS.search(url):
            raise InvalidParams("The url holds a space, a backslash or a control character.", field="url")
        if not (parts := _URL.fullmatch(url)):
            message = "The url must start with http:// or https://. For another protocol, give host and port."
            raise InvalidParams(message, field="url")
        if "@" in parts["authority"]:
            raise InvalidParams("The url cannot hold a user or a password: a check sends none.", field="url")
        scheme, authority = parts["scheme"].lower(), _AUTHORITY.fullmatch(parts["authority"])
        if not authority or not 0 < (port := int(authority["port"] or _DEFAULT_PORTS[scheme])) < 65536:
            raise InvalidParams("The url's port must be a number from 1 to 65535.", field="url")
        path = quote(parts["path"], safe="/%:@!$&'()*+,;=") or "/"
        return cls(_host(authority["host"], "url"), port, scheme, path, query_left_out=bool(parts["query"]))

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if isinstance(self.host, IPv6Address) else f"{self.host}:{self.port}"

    @property
    def stages(self) -> tuple[str, ...]:
        return ("dns", "tcp", *{"": (), "http": ("http",), "https": ("tls", "http")}[self.scheme])

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}{self.path}" if self.scheme else self.address


def _host(text: str, field: str) -> Host:
    try:
        return parse_host(text)
    except ValueError as error:
        raise InvalidParams(f"{error}.", field=field) from None
