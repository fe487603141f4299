"""What we take from a client's description of itself. It may list more than we offer, and that is left out."""

from typing import Any
from unicodedata import normalize

from stardust_mcp.core.text import visible
from stardust_mcp.oauth import redirects
from stardust_mcp.oauth.config import GRANT_TYPES

MAX_REDIRECT_URIS = 10
MAX_NAME = 100


class InvalidMetadata(Exception):
    def __init__(self, message: str, code: str = "invalid_client_metadata") -> None:
        super().__init__(message)
        self.code = code


def supported_part(metadata: dict[str, Any]) -> dict[str, Any]:
    if "authorization_code" not in strings(metadata, "grant_types", GRANT_TYPES):
        raise InvalidMetadata("grant_types must include authorization_code.")
    uris = list(dict.fromkeys(filter(redirects.is_acceptable, strings(metadata, "redirect_uris", []))))
    if not 0 < len(uris) <= MAX_REDIRECT_URIS:
        message = f"redirect_uris must have 1 to {MAX_REDIRECT_URIS} URIs that are {redirects.rule()}."
        raise InvalidMetadata(message, "invalid_redirect_uri")
    name = metadata.get("client_name") or ""
    if not isinstance(name, str):
        raise InvalidMetadata("client_name must be a string.")
    return {
        "client_name": visible(" ".join(normalize("NFC", name).split()))[:MAX_NAME],
        "redirect_uris": uris,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
    }


def strings(metadata: dict[str, Any], key: str, default: list[str]) -> list[str]:
    value = default if metadata.get(key) is None else metadata[key]
    if not (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        raise InvalidMetadata(f"{key} must be an array of strings.")
    return value
