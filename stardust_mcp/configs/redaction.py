"""Keeping secret values out of sight: here by their marks, and everywhere else through the masker."""

import hmac
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import chain
from urllib.parse import unquote

from django.db import IntegrityError, transaction
from django.utils import timezone

from stardust_mcp.catalog.models import App
from stardust_mcp.configs.entries import Entry
from stardust_mcp.configs.models import ConfigVersion, Draft, SecretValue
from stardust_mcp.core.crypto import digest_key
from stardust_mcp.core.key_history import history
from stardust_mcp.core.masking import MASK, Masker
from stardust_mcp.core.secret_keys import Key, keyring
from stardust_mcp.core.secret_values import current_masker, secrets_changed
from stardust_mcp.protocol.failures import Failed

MAX_RETIRED = 100  # replaced values of one app that the masker still knows, since old logs and processes have them
MIN_LINE_LENGTH = 20

_URL_AUTHORITY = re.compile(r"://[^\s/:]*+:([^\s/]++)")
# A placeholder, or a word such as "postgres". Inside its URL it is masked anyway; elsewhere it is ordinary text.
_NOT_WORTH_MASKING = re.compile(r"[a-z]{0,10}|\$[{(].*")


class ConfigRedactor:
    """Shows one app's entries as people and tokens may see them."""

    def __init__(self, app: App, unsaved: Iterable[Entry] = ()) -> None:
        self._app = app
        self._unsaved_secrets = [value for entry in unsaved for value in _secrets_in(entry)]

    def is_secret(self, entry: Entry) -> bool:
        return entry.secret or any(_digest(key, entry.key, entry.value) in self._digests for key in self._keys)

    def show(self, entry: Entry) -> Entry:
        secret = self.is_secret(entry)
        value = MASK if secret else self._masked(entry.value)
        return replace(entry, value=value, secret=secret, comment=self._masked(entry.comment))

    def _masked(self, text: str) -> str:
        for masker in self._maskers:
            text = masker.text(text)
        return text

    @cached_property
    def _keys(self) -> list[Key]:
        return history().keys

    @cached_property
    def _digests(self) -> set[str]:
        return set(SecretValue.objects.filter(app=self._app).values_list("digest", flat=True))

    @cached_property
    def _maskers(self) -> list[Masker]:
        return [current_masker(), *([Masker(self._unsaved_secrets)] if self._unsaved_secrets else [])]


def fingerprint(key: str, value: str) -> str:
    return _digest(digest_key(), key, value)


def remember(app: App, in_use: Iterable[Entry]) -> None:
    """Call this in the transaction that stores the entries."""
    current = keyring().current
    values = {_digest(current, entry.key, value): value for entry in in_use for value in _secrets_in(entry)}
    rows, now = SecretValue.objects.filter(app=app), timezone.now()
    masked = rows.exclude(value="")
    masked.filter(digest__in=values).update(last_used=now)
    if missing := values.keys() - set(masked.values_list("digest", flat=True)):
        SecretValue.objects.bulk_create(
            [SecretValue(app=app, digest=digest, value=values[digest], last_used=now) for digest in missing],
            update_conflicts=True,
            unique_fields=["app", "digest"],
            update_fields=["value", "last_used"],
        )
        retired = masked.exclude(digest__in=values).order_by("-last_used", "-pk").values_list("pk", flat=True)
        rows.filter(pk__in=list(retired[MAX_RETIRED:])).update(value="")
        secrets_changed()


def forget(app: App, unmarked: Entry) -> None:
    digests = [_digest(key, unmarked.key, unmarked.value) for key in history().keys]
    if SecretValue.objects.filter(app=app, digest__in=digests).delete()[0]:
        secrets_changed()


def renew_digests() -> None:
    """After a rotation, since with a former key they would confirm a guess. The names come from the app's configs."""
    keys = history()
    for app_id in list(SecretValue.objects.values_list("app", flat=True).distinct()):
        rows = SecretValue.objects.filter(app=app_id)
        stored = set(rows.values_list("digest", flat=True))
        for name, value in _pairs_in_configs(app_id):
            renewed = _digest(keys.current, name, value)
            for former in stored & {_digest(key, name, value) for key in keys.keys} - {renewed}:
                stored.remove(former)
                try:
                    with transaction.atomic():
                        rows.filter(digest=former).update(digest=renewed)
                except IntegrityError:  # it was stored again under the new key
                    rows.filter(digest=former).delete()


def values_to_mask() -> Iterator[str]:
    for value in SecretValue.objects.exclude(value="").values_list("value", flat=True):
        yield from (value, value.strip())
        # A log is read and filtered by the line, so a key of many lines seldom shows whole.
        yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= MIN_LINE_LENGTH)


def _digest(secret_key: Key, name: str, value: str) -> str:
    return hmac.digest(secret_key.derive("config"), f"{name}={value}".encode(), "sha256").hex()


def _pairs_in_configs(app_id: int) -> Iterator[tuple[str, str]]:
    for snapshots in Draft.objects.filter(app=app_id), ConfigVersion.objects.filter(app=app_id):
        for pk in list(snapshots.values_list("pk", flat=True)):
            with suppress(Failed):  # one that no key opens, which the rotation reports
                for entry in chain.from_iterable(each.config.entries for each in snapshots.filter(pk=pk)):
                    yield from ((entry.key, value) for value in {entry.value, *_secrets_in(entry)})


def _secrets_in(entry: Entry) -> Iterator[str]:
    if entry.secret and entry.value:
        yield entry.value
    for authority in _URL_AUTHORITY.findall(entry.value)[:10]:
        if not _NOT_WORTH_MASKING.fullmatch(password := authority.rpartition("@")[0]):
            yield from (password, unquote(password))
