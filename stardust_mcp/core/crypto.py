"""Keys derived from the secret key, and the secrets that we hand out."""

import hashlib
import string
from collections.abc import Iterator
from contextlib import suppress

from cryptography.fernet import InvalidToken
from django.utils.crypto import get_random_string

from stardust_mcp.core.key_history import history
from stardust_mcp.core.secret_keys import Key, keyring, reload
from stardust_mcp.protocol.failures import Failed


def derived_key(purpose: str) -> bytes:
    """It changes with a rotation. `key_rotation` must know of whatever is stored under it."""
    return keyring().current.derive(purpose)


def digest_key() -> Key:
    """For digests that open approvals and jobs are bound to. After a rotation it changes once none is open."""
    return history().digest_key


def reading_keys() -> Iterator[Key]:
    """The keys to try on a stored value. The later ones cost a look at the home and at the database."""
    yield from keyring().keys
    yield from reload().keys
    yield from history().keys  # for a write that a frozen process had prepared before a rotation


def encrypt(text: str) -> str:
    return keyring().current.fernet.encrypt(text.encode()).decode()


def decrypt(stored: str) -> str:
    return _open(stored)[1]


def reencrypt(stored: str) -> str:
    """Unchanged if it is under the current key."""
    if not stored:
        return stored
    key, text = _open(stored)
    return stored if key == keyring().current else encrypt(text)


def _open(stored: str) -> tuple[Key, str]:
    for key in reading_keys():
        with suppress(InvalidToken, ValueError):  # the latter for text that is not ASCII
            return key, key.fernet.decrypt(stored).decode()
    raise Failed("A stored value was encrypted with another secret key than this server's.")


def new_secret(prefix: str) -> str:
    """`prefix` is `sd`, some lower-case letters and `_`, by which the masker knows our secrets."""
    return prefix + get_random_string(32, string.ascii_letters + string.digits)


def digest(secret: str) -> str:
    """Unkeyed, so that credentials outlive a change of the secret key. They are too random to be guessed."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
