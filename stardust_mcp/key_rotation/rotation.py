"""The steps of a rotation. Until the last one the former keys stay configured, so it may stop anywhere."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import connection, transaction

from stardust_mcp import home
from stardust_mcp.audit import chain, writer
from stardust_mcp.audit.models import Entry
from stardust_mcp.audit.recorder import record_change
from stardust_mcp.audit.signatures import Verifier
from stardust_mcp.configs import redaction
from stardust_mcp.core import key_history, key_users, secret_keys
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.key_history import Retired, history
from stardust_mcp.core.single_run import single_run
from stardust_mcp.key_rotation import digests
from stardust_mcp.key_rotation.columns import encrypted_columns
from stardust_mcp.key_rotation.reencryption import reencrypt
from stardust_mcp.protocol.failures import Failed

_SAMPLED_ROWS = 100

Say = Callable[[str], None]


@dataclass(frozen=True)
class Rotated:
    rewritten: int
    unreadable: list[str]  # a line for each column


def rotate(actor: Actor, say: Say) -> Rotated:
    with _alone():
        _check_configuration()
        if secret_keys.is_in_home():
            _replace_key_in_home(actor, say)
        with _overwriting_freed_space():
            rotated = _reencrypt_everything(say)
            redaction.renew_digests()
            _retire_former_keys(actor)
            digests.switch_if_idle()
        home.store_old_keys(settings.STARDUST_HOME, [])
        secret_keys.reload()
    return rotated


@contextmanager
def _alone() -> Iterator[None]:
    with key_users.rotation_lock() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Failed("Another rotation or a backup is running. Nothing was changed.") from None
        with single_run("secret-key rotate"):  # also on other machines
            yield


def _check_configuration() -> None:
    keyring = secret_keys.reload()
    if keyring.upcoming:
        raise Failed(
            "STARDUST_NEXT_SECRET_KEY is set. First make it STARDUST_SECRET_KEY on every machine, "
            "with the former key in STARDUST_OLD_SECRET_KEYS. Nothing was changed."
        )
    if not keyring.old and not secret_keys.is_in_home():
        raise Failed(
            "The secret key comes from the environment. Put a new one (`openssl rand -base64 48`) in "
            "STARDUST_SECRET_KEY and the former one in STARDUST_OLD_SECRET_KEYS, restart `serve` and `worker` with "
            "both, and run this again. Nothing was changed."
        )
    if not _keys_fit_the_audit():
        raise Failed(
            "The stored data was written with a key that is not given. "
            "STARDUST_OLD_SECRET_KEYS must hold the former key exactly. Nothing was changed."
        )
    if places := key_users.places_with_another_key():
        raise Failed(
            f"A process with another secret key is running, on {' and '.join(places)}. Restart every `serve` and "
            "`worker` with the same STARDUST_SECRET_KEY and STARDUST_OLD_SECRET_KEYS as this command, or stop them, "
            "and run it again. Nothing was changed."
        )


def _keys_fit_the_audit() -> bool:
    """One damaged row must not prevent a rotation, and rows that the new key signed prove nothing about the former."""
    keys, verifier = history(), Verifier()
    signers = [verifier.signer_of(entry) for entry in Entry.objects.order_by("pk")[:_SAMPLED_ROWS].iterator(10)]
    new = keys.current if keys.unretired else None
    return not signers or bool(signers[0]) or any(key not in (None, new) for key in signers)


def _replace_key_in_home(actor: Actor, say: Say) -> None:
    current = secret_keys.keyring().current.secret
    if history().unretired or set(home.stored_old_keys(settings.STARDUST_HOME)) - {current}:
        say("Going on with the rotation that was begun.")
    else:
        record_change(actor, "secret_key_create", {"replaces": home.key_id(current)})
        home.store_old_keys(settings.STARDUST_HOME, [current])
        home.store_secret_key(settings.STARDUST_HOME, home.new_secret_key())
        secret_keys.reload()
        say(f"Made a new secret key in {settings.STARDUST_HOME / home.SECRET_KEY_FILE}.")
    if key_users.any_with_our_key():
        # A write that was prepared just before a process noticed may still be waiting for the database.
        seconds = secret_keys.RELOAD_SECONDS + settings.STARDUST_DATABASE_TIMEOUT
        say(f"Giving the running processes {seconds} s to take it up. They need no restart.")
        time.sleep(seconds)


@contextmanager
def _overwriting_freed_space() -> Iterator[None]:
    """Or SQLite's files would keep the replaced ciphertext."""
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA secure_delete = ON")
        yield
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _reencrypt_everything(say: Say) -> Rotated:
    rewritten, unreadable = 0, []
    for column in encrypted_columns():
        result = reencrypt(column)
        rewritten += result.rewritten
        if result.rewritten:
            say(f"Encrypted again: {result.rewritten} in {column}.")
        if result.unreadable:
            unreadable.append(f"{result.unreadable} in {column} (ids {', '.join(map(str, result.unreadable_ids))})")
    return Rotated(rewritten, unreadable)


def _retire_former_keys(actor: Actor) -> None:
    writer.replay_spool()
    keys = history()
    if not keys.unretired:
        return
    chain.seal()
    chain.finish_pruning()
    with transaction.atomic():
        head = chain.hand_over()
        retiring = [Retired(key, str(head), key == keys.digest_key) for key in reversed(keys.unretired)]
        key_history.store([*history().retired, *retiring])
        Session.objects.all().delete()
        details = {"new": keys.current.id, "retired": [key.id for key in keys.unretired], "last_link": str(head)}
        record_change(actor, "secret_key_rotate", details)
    chain.seal()
