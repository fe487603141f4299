"""Where a client may be sent back to, and how that is shown to a person."""

import re
from urllib.parse import urlsplit

from oauth2_provider.settings import oauth2_settings

LOOPBACK = ("localhost", "127.0.0.1", "::1")

# Only what every parser reads alike, so that the host which we show is the one that the browser goes to.
_PLAIN = re.compile(r"[\w.~:/?\[\]@!$&'()*+,;=%-]{1,500}", re.ASCII)
_PLAIN_HOST = re.compile(r"(?:[\w.-]*|\[[0-9a-fA-F:]+\])(?::\d+)?", re.ASCII)


def is_acceptable(uri: str) -> bool:
    try:
        parts = urlsplit(uri)
        if not (_PLAIN.fullmatch(uri) and _PLAIN_HOST.fullmatch(parts.netloc)) or parts.port == 0:
            return False
    except ValueError:
        return False
    if parts.scheme == "http":
        return parts.hostname in LOOPBACK
    return parts.scheme in oauth2_settings.ALLOWED_REDIRECT_URI_SCHEMES


def rule() -> str:
    apps = ", ".join(oauth2_settings.ALLOWED_REDIRECT_URI_SCHEMES[2:])
    return f"https, http on localhost, or an app's own scheme ({apps}; see STARDUST_OAUTH_SCHEMES), with no fragment"


def destination(uri: str) -> tuple[str, str]:
    """The host, and what kind of place it is."""
    parts = urlsplit(uri)
    if parts.scheme not in ("http", "https"):
        return f"{parts.scheme}://{parts.netloc}", "an app on this computer"
    return parts.netloc, "a program on this computer" if parts.hostname in LOOPBACK else "a website"
