"""Where the toolkit's rules differ from ours. The views call these inside a transaction."""

import hmac
import re
from typing import Any

from django.db.models import Q
from django.utils import timezone
from oauth2_provider.models import AccessToken
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error

from stardust_mcp.core.crypto import digest, new_secret
from stardust_mcp.oauth import consents, redirects
from stardust_mcp.oauth.config import OFFLINE_SCOPE, REFRESH_GRACE, SCOPE, canonical
from stardust_mcp.oauth.models import Consent, TokenPair

MAX_PAIRS = 100  # of one consent

_OF_A_CLIENT = re.compile(r"[!-~]{1,255}")


def new_access_token(request: Any) -> str:
    return new_secret("sdoat_")


def new_refresh_token(request: Any) -> str:
    return new_secret("sdort_")


def other_resource(ours: str, **details: Any) -> Exception:
    error: Exception = CustomOAuth2Error("invalid_target", description=f"The resource must be {ours}.", **details)
    return error


class Validator(OAuth2Validator):
    def _load_application(self, client_id: str | None, request: Any) -> Any:
        return super()._load_application(client_id, request) if _OF_A_CLIENT.fullmatch(client_id or "") else None

    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        """A digest, like our other random secrets. A password hash would cost a stranger's request too much CPU."""
        return hmac.compare_digest(digest(provided_secret), stored_secret)

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        return redirects.is_acceptable(redirect_uri) and super().validate_redirect_uri(client_id, redirect_uri, request)

    def validate_scopes(
        self, client_id: str, scopes: Any, client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        """Scopes carry no rights, so those that a client makes up are dropped, not refused."""
        request.scopes = [SCOPE, OFFLINE_SCOPE] if OFFLINE_SCOPE in scopes else [SCOPE]
        return True

    def is_within_original_scope(
        self, request_scopes: Any, refresh_token: str, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        return self.validate_scopes(request.client_id, request_scopes, request.client, request)

    def validate_code(self, client_id: str, code: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        return _lock_consent(request, Q(code__code=code)) and super().validate_code(client_id, code, client, request)

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any) -> bool:
        pair = TokenPair.objects.filter(access_token__refresh_token__token_checksum=digest(refresh_token))
        return (
            _lock_consent(request, Q(pk__in=pair.values("consent")))
            and pair.exclude(refresh_time__lt=timezone.now() - REFRESH_GRACE).exists()
            and super().validate_refresh_token(refresh_token, client, request)
        )

    def save_bearer_token(self, token: dict[str, Any], request: Any, *args: Any, **kwargs: Any) -> None:
        consent: Consent = request.consent
        if any(canonical(value) != consent.resource for name, value in request.decoded_body if name == "resource"):
            raise other_resource(consent.resource)
        # The toolkit would revoke the used pair at once, under the feet of the client's other windows.
        if used := vars(request).pop("refresh_token_instance", None):
            consent.pairs.filter(pk=used.access_token_id, refresh_time=None).update(refresh_time=timezone.now())
        request.resource = [consent.resource]
        super().save_bearer_token(token, request)
        consent.pairs.create(access_token=AccessToken.objects.get(token_checksum=digest(token["access_token"])))
        oldest = consent.pairs.order_by("-pk").values_list("pk", flat=True)[MAX_PAIRS:]
        consent.pairs.filter(pk__in=list(oldest)).delete()
        consents.note_use(consent.application_id)

    def revoke_token(self, token: str, token_type_hint: str | None, request: Any, *args: Any, **kwargs: Any) -> None:
        """Either kind ends the whole consent."""
        checksum = digest(token)
        either = Q(access_token__token_checksum=checksum) | Q(access_token__refresh_token__token_checksum=checksum)
        own = Consent.objects.select_for_update().filter(application=request.client)
        if consent := own.filter(pk__in=TokenPair.objects.filter(either).values("consent")).first():
            consents.revoke(consent)


def _lock_consent(request: Any, which: Q) -> bool:
    """Whether the client has such a consent, with an active token. Requests about one consent take turns."""
    own = Consent.objects.select_for_update(of=["self"]).filter(application=request.client)
    request.consent = own.filter(which).first()
    return request.consent is not None and request.consent.token.state == "active"
