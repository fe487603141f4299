"""Keys derived from the secret key, and the secrets that we hand out."""

import base64
import hashlib
import string
from functools import cache

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import get_random_string, salted_hmac

from stardust_mcp.protocol.failures import Failed


@cache
def derived_key(purpose: str) -> bytes:
    return salted_hmac("stardust_mcp", purpose, algorithm="sha256").digest()


@cache
def _fernet() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(derived_key("encryption")))


def encrypt(text: str) -> str:
    return _fernet().encrypt(text.encode()).decode()


def decrypt(stored: str) -> str:
    try:
        return _fernet().decrypt(stored).decode()
    except InvalidToken:
        raise Failed("A stored value was encrypted with another secret key than this server's.") from None


def new_secret(prefix: str) -> str:
    """`prefix` is `sd`, some lower-case letters and `_`, by which the masker knows our secrets."""
    return prefix + get_random_string(32, string.ascii_letters + string.digits)


def digest(secret: str) -> str:
    """Unkeyed, so that credentials outlive a change of the secret key. They are too random to be guessed."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
