"""The secret keys that rotations have retired. The audit's earlier rows can be checked only with them."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cryptography.fernet import InvalidToken, MultiFernet
from django.apps import apps

from stardust_mcp.core import secret_keys
from stardust_mcp.core.secret_keys import Key
from stardust_mcp.protocol.failures import Failed


@dataclass(frozen=True)
class Retired:
    key: Key
    last_link: str  # the head of the audit's chain at that moment. The key vouches for nothing after it
    makes_digests: bool


@dataclass(frozen=True)
class History:
    current: Key
    accepted: list[Key]  # those of the keyring that are not retired
    unretired: list[Key]  # the old ones among them, the newest first: a rotation is unfinished
    retired: list[Retired]  # the oldest first

    @property
    def keys(self) -> list[Key]:
        return [*self.accepted, *(each.key for each in reversed(self.retired))]

    @property
    def first_key(self) -> Key:
        return self.retired[0].key if self.retired else (self.unretired or [self.current])[-1]

    @property
    def digest_key(self) -> Key:
        kept = (each.key for each in self.retired if each.makes_digests)
        return next(kept, (self.unretired or [self.current])[-1])


def history() -> History:
    # In this order, since a rotation stores a key's row before it takes the key off the keyring.
    keyring, rows = secret_keys.keyring(), list(_rows().order_by("pk"))
    retired_ids = {row.key_id for row in rows}
    if keyring.current.id in retired_ids:
        keyring = secret_keys.reload()
    accepted = [key for key in keyring.keys if key.id not in retired_ids]
    # A retired key opens no record, or whoever has it could extend what it vouches for.
    cipher, retired = MultiFernet([key.fernet for key in accepted or [keyring.current]]), []
    for row in rows:
        with suppress(InvalidToken):
            record = json.loads(cipher.decrypt(row.record))
            retired.append(Retired(Key(record["secret"]), record["last_link"], row.makes_digests))
    return History(keyring.current, accepted, [key for key in keyring.old if key in accepted], retired)


def store(retired: Iterable[Retired]) -> None:
    """Each under the current key."""
    for each in retired:
        plain = json.dumps({"secret": each.key.secret, "last_link": each.last_link})
        record = secret_keys.keyring().current.fernet.encrypt(plain.encode()).decode()
        _rows().update_or_create(key_id=each.key.id, defaults={"record": record, "makes_digests": each.makes_digests})


def refuse_retired_key() -> None:
    """What a process wrote with it would break the audit, and be open to whoever has that key."""
    retired = dict(_rows().values_list("key_id", "retire_time"))
    if when := retired.get(secret_keys.reload().current.id):
        raise Failed(
            f"This secret key was replaced on {when:%Y-%m-%d}, and cannot be used again. "
            "Set STARDUST_SECRET_KEY to the current one."
        )


def _rows() -> Any:
    return apps.get_model("core", "RetiredKey").objects  # not imported, since that module's fields lead here
