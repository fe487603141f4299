"""What the provider says about a person, read from userinfo and the ID token."""

from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from django.conf import settings

from stardust_mcp.core.text import storable
from stardust_mcp.signin.sso.errors import ProviderError, quoted

MAX_SUBJECT_LENGTH = 191  # of allauth's column


@dataclass(frozen=True)
class Identity:
    issuer: str
    subject: str
    username: str  # a suggestion, which the person may have chosen freely
    email: str
    first_name: str
    last_name: str
    groups: frozenset[str]
    about_groups: str  # what the claim held, for someone who is refused


def from_claims(userinfo: object, id_token: dict[str, Any]) -> Identity:
    subject = id_token.get("sub")
    if not isinstance(subject, str) or not 0 < len(subject) <= MAX_SUBJECT_LENGTH or storable(subject) != subject:
        raise ProviderError(f"The provider's ID token has no 'sub' of up to {MAX_SUBJECT_LENGTH} characters.")
    if not isinstance(userinfo, dict) or userinfo.get("sub") != subject:
        raise ProviderError("The provider's userinfo is not about the person in its ID token.")
    claims = id_token | {name: value for name, value in userinfo.items() if value is not None}

    def text(name: str) -> str:
        return storable(value).strip() if isinstance(value := claims.get(name), str) else ""

    return Identity(
        settings.STARDUST_OIDC_ISSUER,
        subject,
        text("preferred_username") or text("email") or text("name") or subject,
        text("email"),
        text("given_name"),
        text("family_name"),
        *_groups(claims),
    )


def _groups(claims: dict[str, Any]) -> tuple[frozenset[str], str]:
    """A claim that is absent or unreadable means no group: some providers leave out an empty one."""
    name = settings.STARDUST_OIDC_GROUPS_CLAIM
    value = claims[name] if name in claims else _nested(claims, name)
    if isinstance(value, str | list):
        listed = [value] if isinstance(value, str) else value
        groups = frozenset(normalize("NFC", each) for each in listed if each and isinstance(each, str))
        named = f"these groups: {quoted(', '.join(sorted(groups)))}" if groups else "no group"
        return groups, f"The provider named {named}."
    if value is not None:
        problem = f"The provider's {name!r} claim is neither a list nor a string"
    elif isinstance(elsewhere := claims.get("_claim_names"), dict) and name in elsewhere:
        problem = f"The provider left out the {name!r} claim, as Entra ID does for someone in over 200 groups"
    else:
        problem = f"The provider sent no {name!r} claim"
    return frozenset(), f"{problem} (STARDUST_OIDC_GROUPS_CLAIM)."


def _nested(value: Any, path: str) -> Any:
    """For a claim such as Keycloak's `realm_access.roles`."""
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value
