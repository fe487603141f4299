"""Clients whose id is the URL of their metadata. The toolkit fetches it: over https, from a public address, small."""

import threading
from concurrent.futures import Future
from typing import Any
from urllib.parse import urlsplit

from django.urls import reverse
from oauth2_provider.cimd import CIMDError, SafeMetadataFetcher
from oauth2_provider.settings import oauth2_settings

from stardust_mcp.oauth.client_metadata import InvalidMetadata, strings, supported_part

Fetched = tuple[dict[str, Any], int]  # the document, and the seconds for which it may be kept

_threads = threading.BoundedSemaphore(16)


class OnlyForConsent:
    """So a stranger cannot make the server fetch anything: the consent page needs a login."""

    def has_permission(self, request: Any, client_id: str) -> bool:
        return bool(urlsplit(request.uri).path == reverse("oauth2_provider:authorize"))


class Fetcher(SafeMetadataFetcher):
    def fetch(self, client_id: str) -> Fetched:
        document, max_age = self._fetch_in_time(client_id)
        try:
            document |= supported_part(document)
            if "none" in strings(document, "token_endpoint_auth_methods_supported", []):
                document["token_endpoint_auth_method"] = "none"  # whichever it prefers
        except InvalidMetadata as error:
            raise CIMDError(str(error)) from None
        return document, max_age

    def _fetch_in_time(self, client_id: str) -> Fetched:
        """The toolkit's timeout bounds each read, but neither their sum nor the look-up of the name."""
        fetch, seconds = super().fetch, oauth2_settings.CIMD_FETCH_TIMEOUT_SECONDS
        outcome: Future[Fetched] = Future()

        def run() -> None:
            try:
                outcome.set_result(fetch(client_id))
            except Exception as error:
                outcome.set_exception(error)
            finally:
                _threads.release()

        if not _threads.acquire(blocking=False):
            raise CIMDError("too many earlier fetches have not ended")
        threading.Thread(target=run, name="metadata-document", daemon=True).start()
        try:
            return outcome.result(seconds)
        except TimeoutError:
            raise CIMDError(f"the document did not arrive within {seconds} s") from None
