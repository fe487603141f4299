"""The page on which a person allows a client. Its form posts to the same URL, which is validated again."""

import re
from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from oauth2_provider.cimd import is_cimd_client_id
from oauth2_provider.exceptions import FatalClientError, OAuthToolkitError
from oauth2_provider.models import Grant as Code
from oauth2_provider.settings import oauth2_settings
from oauth2_provider.views.base import BaseAuthorizationView
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2.rfc6749 import errors

from stardust_mcp.access.scope import Level
from stardust_mcp.admin_ui.rights import principal_of
from stardust_mcp.admin_ui.theme import apply_theme
from stardust_mcp.fleet.models import Node
from stardust_mcp.oauth import consents, redirects
from stardust_mcp.oauth.config import canonical
from stardust_mcp.oauth.forms import ConsentForm
from stardust_mcp.oauth.resource import resource_url
from stardust_mcp.oauth.validator import other_resource
from stardust_mcp.remote.target import Kind

_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")
_NOT_OFFERED = {"nonce": None, "claims": None, "response_mode": None}


class ConsentView(BaseAuthorizationView):
    def get(self, request: HttpRequest) -> HttpResponse:
        try:
            scopes, asked = self._validate(request)
        except OAuthToolkitError as error:
            return self._explain(request, error)
        is_answered = request.method == "POST"
        form = ConsentForm(request.POST if is_answered else None, scope=principal_of(request).scope)
        if is_answered and "allow" not in request.POST:
            denied = errors.AccessDeniedError(state=asked["state"])
            return self._return_to(self._url_with(denied, asked["redirect_uri"]))
        if form.is_valid():
            return self._return_to(self._allow(request, form, scopes, asked))
        return self._ask(request, form, asked)

    post = get

    def _validate(self, request: HttpRequest) -> tuple[list[str], dict[str, Any]]:
        try:
            scopes, asked = self.validate_authorization_request(request)
        except ValueError:
            raise FatalClientError(errors.InvalidRequestFatalError("The URL's query is malformed.")) from None
        resource, state = resource_url(request), asked["state"]
        # Before the person is asked. The toolkit refuses `plain` only afterwards, and takes any resource.
        if asked["code_challenge_method"] != "S256" or not _S256_CHALLENGE.fullmatch(asked["code_challenge"]):
            error = errors.InvalidRequestError("PKCE with S256 is required.", state=state)
            raise OAuthToolkitError(error, asked["redirect_uri"])
        if any(each and canonical(each) != resource for each in request.GET.getlist("resource")):
            raise OAuthToolkitError(other_resource(resource, state=state), asked["redirect_uri"])
        return scopes, asked | _NOT_OFFERED | {"resource": [resource]}

    def _ask(self, request: HttpRequest, form: ConsentForm, asked: dict[str, Any]) -> HttpResponse:
        client = asked["request"].client
        host, place = redirects.destination(asked["redirect_uri"])
        context = {
            "title": "Allow access?",
            "form": apply_theme(form),
            "client_name": client.name,
            "publisher": is_cimd_client_id(client.client_id) and urlsplit(client.client_id).hostname,
            "host": host,
            "place": place,
            "local_nodes": Node.restrict(form.scope, Level.SHELL).filter(kind=Kind.LOCAL).select_related("project")[:5],
        }
        return render(request, "oauth/consent.html", context)

    @transaction.atomic
    def _allow(self, request: HttpRequest, form: ConsentForm, scopes: list[str], asked: dict[str, Any]) -> str:
        url: str = self.create_authorization_response(request, " ".join(scopes), asked, allow=True)[0]
        code = Code.objects.get(code=parse_qs(urlsplit(url).query)["code"][-1])
        consents.record(code, form.token(), form.grants())
        return url

    def _explain(self, request: HttpRequest, failure: OAuthToolkitError) -> HttpResponse:
        """Anyone can register a redirect URI, so nobody is sent there without a click (RFC 9700, 4.11.2)."""
        error = failure.oauthlib_error
        context = {"title": "This request cannot be allowed", "reason": _reason(request, error)}
        if not isinstance(failure, FatalClientError):
            context["back"] = self._url_with(error, error.redirect_uri)
            context["host"] = redirects.destination(error.redirect_uri)[0]
        return render(request, "oauth/error.html", context, status=400)

    def _url_with(self, error: Any, redirect_uri: str) -> str:
        issuer = oauth2_settings.oauth2_authorization_server_issuer(self.request)
        return str(add_params_to_uri(redirect_uri, [*error.twotuples, ("iss", issuer)]))

    def _return_to(self, url: str) -> HttpResponse:
        response: HttpResponse = self.redirect(url, application=None)
        return response


def _reason(request: HttpRequest, error: Any) -> str:
    if isinstance(error, errors.MismatchingRedirectURIError):
        return "The client wants to return to an address that it has not registered."
    if not isinstance(error, errors.InvalidClientIdError):
        return f"The client's request is not valid: {error.description or error.error}"
    if is_cimd_client_id(request.GET.get("client_id")) and oauth2_settings.CIMD_ENABLED:
        return (
            "The client's metadata document could not be fetched, or is not valid. The server's log says why. "
            "A server that cannot reach the internet needs STARDUST_OAUTH_OFFLINE=1."
        )
    return "The client is not registered, or was removed as unused. Remove this server from it, and add it again."
