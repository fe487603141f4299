"""The provider's discovery document, and what to say when a request to the provider fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import requests
from django.conf import settings

from stardust_mcp.signin.sso.config import is_protected
from stardust_mcp.signin.sso.errors import ProviderError, quoted

_REQUIRED = ("authorization_endpoint", "token_endpoint", "jwks_uri")


def fetch_document() -> dict[str, Any]:
    issuer = settings.STARDUST_OIDC_ISSUER
    url = f"{issuer}/.well-known/openid-configuration"
    with naming_failures(url):
        response = requests.get(url, timeout=settings.SOCIALACCOUNT_REQUESTS_TIMEOUT)
        if response.status_code == requests.codes.not_found:
            raise ProviderError(f"There is no discovery document at {url}. Check STARDUST_OIDC_ISSUER.")
        response.raise_for_status()
        document = response.json()
    if not isinstance(document, dict) or not isinstance(document.get("issuer"), str):
        raise ProviderError(f"{url} is not a discovery document. Check STARDUST_OIDC_ISSUER.")
    if document["issuer"].rstrip("/") != issuer:
        raise ProviderError(
            f"The provider calls itself {quoted(document['issuer'])}, but STARDUST_OIDC_ISSUER is {issuer}."
        )
    for name in (*_REQUIRED, *document.keys() & {"userinfo_endpoint"}):
        # allauth trusts an ID token because it came from the token endpoint over TLS.
        if not is_protected(str(document.get(name))):
            raise ProviderError(f"The discovery document at {url} has no https address as its {name}.")
    return document


@contextmanager
def naming_failures(url: str) -> Iterator[None]:
    where = f"The provider at {quoted(url)}"
    try:
        yield
    except requests.Timeout:
        raise ProviderError(f"{where} did not answer within {settings.SOCIALACCOUNT_REQUESTS_TIMEOUT} s.") from None
    except requests.exceptions.SSLError as error:
        raise ProviderError(
            f"{where} failed the TLS handshake: {_root_cause(error)}. For a private CA, set REQUESTS_CA_BUNDLE."
        ) from None
    except requests.HTTPError as error:
        assert error.response is not None
        raise ProviderError(f"{where} answered with status {error.response.status_code}.") from None
    except requests.JSONDecodeError:
        raise ProviderError(f"{where} did not answer with JSON.") from None
    except OSError as error:  # requests' other errors, and a CA bundle that is missing
        raise ProviderError(f"{where} could not be reached: {_root_cause(error)}.") from None


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return quoted(getattr(error, "strerror", None) or error)
