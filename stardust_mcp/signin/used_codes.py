"""TOTP codes that were accepted, kept in the authenticator's row. allauth remembers them only in one process."""

import time

from allauth.core.internal.cryptokit import normalize_user_code
from allauth.mfa import app_settings
from allauth.mfa.models import Authenticator


def is_used(totp: Authenticator, code: str) -> bool:
    return normalize_user_code(code) in _still_valid(totp)


def mark_used(totp: Authenticator, code: str) -> None:
    totp.data["used_codes"] = _still_valid(totp) | {normalize_user_code(code): time.time()}
    totp.save(update_fields=["data"])


def _still_valid(totp: Authenticator) -> dict[str, float]:
    since = time.time() - app_settings.TOTP_PERIOD * (2 * app_settings.TOTP_TOLERANCE + 1)
    return {code: used_at for code, used_at in totp.data.get("used_codes", {}).items() if used_at > since}
