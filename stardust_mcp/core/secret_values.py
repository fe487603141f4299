"""Keeps every process's masker in step with the secret values that the domains store."""

import secrets
import threading
from collections.abc import Callable, Iterable

from django.db import connection

from stardust_mcp.core.masking import Masker, MaskingFormatter
from stardust_mcp.core.models import SecretsStamp

_sources: list[Callable[[], Iterable[str]]] = []
_loading = threading.Lock()
_loaded_stamp: str | None = None


def register_secrets(source: Callable[[], Iterable[str]]) -> None:
    _sources.append(source)


def secrets_changed() -> None:
    """Call this in the transaction that stores a new secret value."""
    SecretsStamp.objects.update_or_create(pk=1, defaults={"stamp": secrets.token_hex(8)})


def current_masker() -> Masker:
    with connection.cursor() as cursor:
        cursor.execute("SELECT stamp FROM core_secretsstamp")
        row = cursor.fetchone()
    return masker_at(row[0] if row else None)


def masker_at(stamp: str | None) -> Masker:
    """The masker, for a caller that has read the stamp along with other data."""
    global _loaded_stamp
    if stamp != _loaded_stamp:
        with _loading:
            if stamp != _loaded_stamp:
                MaskingFormatter.masker = Masker(value for source in _sources for value in source())
                _loaded_stamp = stamp
    return MaskingFormatter.masker


def last_masker() -> Masker:
    """For when the database may be out of reach."""
    return MaskingFormatter.masker
