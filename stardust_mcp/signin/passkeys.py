"""Where a browser lets passkeys work."""

from ipaddress import ip_address

from django.http import HttpRequest
from django.http.request import split_domain_port


def why_unavailable(request: HttpRequest) -> str:
    """Empty where they work."""
    host, port = split_domain_port(request.get_host())
    try:
        address = ip_address(host.strip("[]"))
    except ValueError:
        if request.is_secure() or host == "localhost" or host.endswith(".localhost"):
            return ""
        return "Passkeys need https, and this page came over http."
    local = f"{request.scheme}://localhost{f':{port}' if port else ''}"
    advice = f" Open {local} instead." if address.is_loopback else ""
    return f"Passkeys need a host name, and this page was opened by an IP address.{advice}"
