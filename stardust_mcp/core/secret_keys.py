"""The secret keys that this process is configured with. One that is kept in the home is followed while it changes."""

import base64
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

from cryptography.fernet import Fernet
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.utils.crypto import salted_hmac

from stardust_mcp import home

RELOAD_SECONDS = 1

View = Callable[[HttpRequest], HttpResponseBase]


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)

    @property
    def id(self) -> str:
        return home.key_id(self.secret)

    @property
    def fernet(self) -> Fernet:
        return _fernet(self.secret)

    def derive(self, purpose: str) -> bytes:
        return _derive(self.secret, purpose)


@dataclass(frozen=True)
class Keyring:
    current: Key  # everything is written with this one
    old: tuple[Key, ...]  # the newest first
    upcoming: tuple[Key, ...]  # which other machines may write with already

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.current, *self.old, *self.upcoming


_loading = threading.Lock()
_loaded: Keyring
_reload_at = float("-inf")


def keyring() -> Keyring:
    """Every call passes here, so it reads no file until the last reading is a second old."""
    return _loaded if time.monotonic() < _reload_at else reload()


def reload() -> Keyring:
    global _loaded, _reload_at
    with _loading:
        reload_at = time.monotonic() + RELOAD_SECONDS
        stored_old: list[str] = []
        with suppress(OSError):  # such as too many open files: the key that was read before still serves
            # In this order, since a rotation lists the former key before it replaces it.
            if is_in_home() and (stored := (settings.STARDUST_HOME / home.SECRET_KEY_FILE).read_text().strip()):
                settings.SECRET_KEY = settings.STARDUST_KEY_IN_HOME = stored
            stored_old = home.stored_old_keys(settings.STARDUST_HOME)

        def others(*secrets: str) -> tuple[Key, ...]:
            return tuple(Key(each) for each in dict.fromkeys(secrets) if each and each != settings.SECRET_KEY)

        old = others(*stored_old, *settings.STARDUST_OLD_SECRET_KEYS)
        _loaded = Keyring(Key(settings.SECRET_KEY), old, others(settings.STARDUST_NEXT_SECRET_KEY))
        _reload_at = reload_at
        return _loaded


def is_in_home() -> bool:
    return bool(settings.SECRET_KEY == settings.STARDUST_KEY_IN_HOME)


def follow_rotation(get_response: View) -> View:
    """Django signs sessions with `settings.SECRET_KEY`, so that must be fresh before it reads one."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        keyring()
        return get_response(request)

    return middleware


@cache
def _derive(secret: str, purpose: str) -> bytes:
    return salted_hmac("stardust_mcp", purpose, secret, algorithm="sha256").digest()


@cache
def _fernet(secret: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_derive(secret, "encryption")))
