"""Why a single sign-on ended without a login. Each message is shown to the person."""

from stardust_mcp.core.secret_values import last_masker
from stardust_mcp.core.text import visible

MAX_QUOTED = 300


class SsoError(Exception):
    """An attempt that was cancelled or has expired."""

    title = "Single sign-on did not finish"
    status = 400


class ProviderError(SsoError):
    """The provider is down or misconfigured, which an administrator has to fix."""

    title = "Single sign-on is not working"
    status = 503  # some proxies replace the body of a 502


class Refused(SsoError):
    """The provider vouches for the person, but they have no access here."""

    title = "You have no access"
    status = 403


def quoted(value: object) -> str:
    """The provider's own words, fit for one line of a page, the log and the audit."""
    text = " ".join(last_masker().text(str(value)).split())
    return visible(text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}…")
