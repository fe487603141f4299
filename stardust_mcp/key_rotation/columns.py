"""The columns that hold ciphertext, and how a value of each is encrypted again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from allauth.mfa.models import Authenticator
from django.apps import apps
from django.db import models

from stardust_mcp.core import crypto
from stardust_mcp.core.fields import EncryptedTextField
from stardust_mcp.monitor.models import Fragment
from stardust_mcp.monitor.traces import fragments

_FERNET_START = "gAAAAA"  # its version, and the high bytes of its time


@dataclass(frozen=True)
class Column:
    model: type[models.Model]
    name: str
    stored_as: models.Field[Any, Any]
    # Gives an equal value if it is under the current key already, and raises Failed if no key opens it.
    reencrypt: Callable[[Any], Any]

    def __str__(self) -> str:
        return f"{self.model._meta.db_table}.{self.name}"

    @property
    def stored(self) -> Any:
        """Selects the value without decrypting it."""
        return models.ExpressionWrapper(models.F(self.name), self.stored_as)


def encrypted_columns() -> Iterator[Column]:
    """Also those of extra apps."""
    for model in apps.get_models():
        for field in model._meta.local_concrete_fields:
            if isinstance(field, EncryptedTextField):
                yield Column(model, field.name, models.TextField(), crypto.reencrypt)
    yield Column(Fragment, "spans", models.BinaryField(), fragments.reencrypt)
    yield Column(Authenticator, "data", models.JSONField(), _reencrypt_authenticator)


def _reencrypt_authenticator(data: dict[str, Any]) -> dict[str, Any]:
    def again(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(again, value))
        return crypto.reencrypt(value) if isinstance(value, str) and value.startswith(_FERNET_START) else value

    return {name: again(value) for name, value in data.items()}
