"""Dynamic registration (RFC 7591). Not the toolkit's view, which needs its routes for managing a client."""

from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils import timezone
from oauth2_provider.models import Application

from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.core.addresses import caller_address
from stardust_mcp.core.crypto import digest, new_secret
from stardust_mcp.core.queries import lock_until_commit
from stardust_mcp.oauth.client_metadata import InvalidMetadata, supported_part
from stardust_mcp.oauth.client_requests import client_endpoint, refusal
from stardust_mcp.oauth.config import AUTH_METHODS
from stardust_mcp.oauth.models import Registration
from stardust_mcp.protocol import jsontext

# In an hour. A client stops counting once someone has consented to it.
MAX_PER_ADDRESS, MAX_IN_ALL = 20, 200

_REGISTRATION_LOCK = 0x5D_44_43_52


@client_endpoint
def register(request: HttpRequest) -> HttpResponse:
    try:
        client, reply = _new_client(_parse(request.body))
    except InvalidMetadata as error:
        return refusal(error.code, str(error))
    address = caller_address(request)
    if not _save_within_limit(client, address):
        count_failure(address, "An OAuth client was not registered, since too many were in the last hour.")
        message = f"Registration is limited to {MAX_PER_ADDRESS} unused clients an hour from one address"
        response = refusal("temporarily_unavailable", f"{message}, and {MAX_IN_ALL} in all.", 429)
        response["Retry-After"] = "3600"
        return response
    return JsonResponse(reply | {"client_id_issued_at": int(client.created.timestamp())}, status=201)


def _parse(body: bytes) -> dict[str, Any]:
    try:
        metadata = jsontext.loads(body.decode())
    except (ValueError, RecursionError):
        metadata = None
    if not isinstance(metadata, dict):
        raise InvalidMetadata("The body must be a JSON object.")
    return metadata


def _new_client(metadata: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The unsaved row, and the reply, which tells the client what we replaced."""
    reply = supported_part(metadata)
    method = metadata.get("token_endpoint_auth_method") or "client_secret_basic"
    method = method if method in AUTH_METHODS else "none"
    secret = "" if method == "none" else new_secret("sdocs_")
    client = Application(
        name=reply["client_name"],
        redirect_uris=" ".join(reply["redirect_uris"]),
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        registration_source=Application.RegistrationSource.DCR,
        client_type=Application.CLIENT_CONFIDENTIAL if secret else Application.CLIENT_PUBLIC,
        client_secret=digest(secret),
        hash_client_secret=False,
    )
    try:
        client.clean()
    except ValidationError as error:
        raise InvalidMetadata(" ".join(error.messages), "invalid_redirect_uri") from None
    reply |= {"client_id": client.client_id, "token_endpoint_auth_method": method}
    return client, reply | ({"client_secret": secret, "client_secret_expires_at": 0} if secret else {})


@transaction.atomic
def _save_within_limit(client: Any, address: str) -> bool:
    lock_until_commit(_REGISTRATION_LOCK)
    recent = Registration.objects.filter(time__gt=timezone.now() - timedelta(hours=1))
    if recent.filter(address=address).count() >= MAX_PER_ADDRESS or recent.count() >= MAX_IN_ALL:
        return False
    client.save()
    Registration.objects.create(application=client, address=address)
    return True
