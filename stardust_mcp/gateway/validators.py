"""What may stand in Traefik's configuration. A rule is code, so these list what is allowed, not what is not."""

import re

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")

_LABEL = r"[A-Za-z0-9_](?:[A-Za-z0-9_-]{0,61}[A-Za-z0-9_])?"
_HOST = rf"{_LABEL}(?:\.{_LABEL})*"
_SERVER = re.compile(
    rf"(?:(?P<scheme>https?|h2c)://)?(?P<host>{_HOST}|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{{1,5}}))?/?",
    re.IGNORECASE | re.ASCII,
)

validate_domain = RegexValidator(
    rf"\A(?:\*\.)?{_HOST}\Z",
    "Give a host name such as shop.example or *.shop.example: no scheme, port or path, and punycode for other letters.",
)
validate_path = RegexValidator(
    r"\A(?:/(?!\.\.?(?:/|\Z))[A-Za-z0-9._~@:+=,-]+)*/?\Z",
    "Give a path such as /checkout, of letters, digits and . _ ~ @ : + = , - only. It covers all that lies below it.",
)
validate_health_path = RegexValidator(
    r"\A/(?!/)(?:[A-Za-z0-9._~@:+=,/?&-]|%[0-9A-Fa-f]{2})*\Z", "Give a path such as /health or /status?full=1."
)


def server_url(address: str) -> str | None:
    """The address as Traefik takes it, or None. One with a path is not taken, since Traefik would ignore the path."""
    match = _SERVER.fullmatch(address)
    if not match or (match["port"] and not 0 < int(match["port"]) < 65536):
        return None
    port = f":{int(match['port'])}" if match["port"] else ""
    return f"{match['scheme'] or 'http'}://{match['host']}{port}".lower()


def validate_addresses(addresses: list[str]) -> None:
    for address in addresses:
        if not server_url(address):
            raise ValidationError(
                f"{address[:80]!r} is not http://, https:// or h2c:// with a host, and perhaps a port."
            )


def validate_methods(methods: list[str]) -> None:
    for method in methods:
        if not method.isascii() or method.upper() not in METHODS:
            raise ValidationError(
                f"{method[:40]!r} is not one of {', '.join(METHODS)}. Give each as an item of its own."
            )


def domains_overlap(one: str, other: str) -> bool:
    """Whether some host name matches both. A wildcard stands for one label."""
    (first, _, rest), (other_first, _, other_rest) = one.lower().partition("."), other.lower().partition(".")
    return rest == other_rest and (first == other_first or "*" in (first, other_first))
