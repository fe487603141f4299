"""Where a request comes from, and where this server is reached."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from pathlib import Path

from django.conf import settings
from django.http import HttpRequest

DEFAULT_BIND = "127.0.0.1:6600"


def caller_address(request: HttpRequest) -> str:
    """The nearest hop that is not a trusted proxy: whatever stands left of it in X-Forwarded-For is its own claim."""
    address: str = request.META.get("REMOTE_ADDR", "")
    if settings.STARDUST_TRUSTED_PROXIES:
        for hop in reversed(request.META.get("HTTP_X_FORWARDED_FOR", "").split(",")):
            claimed = _parse(hop.strip())
            if claimed is None or not within(address, settings.STARDUST_TRUSTED_PROXIES):
                break
            address = str(claimed)
    return address


def within(address: str, networks: Iterable[IPv4Network | IPv6Network]) -> bool:
    parsed = _parse(address)
    return parsed is not None and any(parsed in network for network in networks)


def public_url(request: HttpRequest | None = None) -> str:
    if settings.STARDUST_URL:
        return str(settings.STARDUST_URL)
    if request:
        return f"{request.scheme}://{request.get_host()}"
    with suppress(OSError):
        if url := _served_url_file().read_text():
            return url
    return f"http://{DEFAULT_BIND}"


def note_served_url(url: str) -> None:
    """In a file, since a worker that makes links may be started apart from the server."""
    with suppress(OSError):  # a full disk must not keep the server from starting
        _served_url_file().parent.mkdir(mode=0o700, exist_ok=True)
        _served_url_file().write_text(url)


def _served_url_file() -> Path:
    return Path(settings.STARDUST_RUNTIME_DIR) / "url"


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
