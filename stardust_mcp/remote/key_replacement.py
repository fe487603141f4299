"""Replacing the key with which we log in to one account. Each step can be repeated, and ends with a login."""

from dataclasses import dataclass, replace

from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.remote.authorized_keys import KeysFile
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.enrolment import check_connection
from stardust_mcp.remote.key_login import KeyPair, Login, log_in
from stardust_mcp.remote.target import Target

_MAX_FILES = 4  # that list the old key for one account


@dataclass(frozen=True)
class Logins:
    """None where the key was refused."""

    old: Login | None
    new: Login | None


def preview(connector: Connector, target: Target, key: KeyPair, *, timeout: float) -> str | None:
    """The file in which the key would be replaced, or None if the target refuses the key. Changes nothing."""
    if login := log_in(connector, target, key, timeout=timeout):
        file = _file_of(connector, target, login, timeout)
        file.check(key.public)
        return file.path
    _require_another_key(connector, target, key, timeout)
    return None


@dataclass(frozen=True)
class KeyReplacement:
    connector: Connector
    old: KeyPair
    new: KeyPair
    timeout: float

    def add(self, target: Target) -> Logins:
        """Afterwards the new key works, unless the old one did not and the target has yet another."""
        old, obstacle = self._log_in(target, self.old), ""
        if old:
            try:
                _file_of(self.connector, target, old, self.timeout).add(self.old.public, self.new.public)
            except Failure as failure:
                obstacle = failure.message  # which does not matter if somebody has added the key by hand
        new = self._log_in(target, self.new)
        if old and not new:
            raise Failed(
                f"{obstacle} Add the new key there yourself." if obstacle else "The new key was added, but is refused."
            )
        if old and new and old.has_shell and not new.has_shell:
            raise Failed("The new key logs in, but gets no shell, as the old one does.")
        if not (old or new):
            _require_another_key(self.connector, target, self.old, self.timeout)
        return Logins(old, new)

    def remove(self, target: Target, old: Login) -> None:
        """For a target on which `add` has just proved the new key. Returns once the old one is refused."""
        tried: list[Login] = []
        accepted: Login | None = old
        while accepted:
            if accepted in tried or len(tried) == _MAX_FILES:
                where = accepted.keys_file or "somewhere other than ~/.ssh/authorized_keys"
                raise Failed(f"The old key is still accepted, from {where}. Remove it there yourself.")
            tried.append(accepted)
            try:
                _file_of(self.connector, target, accepted, self.timeout).remove(self.old.public, self.new.public)
            except Failure as failure:
                raise Failed(f"The new key works, but the old one is not removed. {failure.message}") from None
            accepted = self._log_in(target, self.old)
        if not self._log_in(target, self.new):  # then the refusal says nothing about the old key
            raise Failed("It refuses the old key, but now the new one too.")

    def _log_in(self, target: Target, key: KeyPair) -> Login | None:
        return log_in(self.connector, target, key, timeout=self.timeout)


def _file_of(connector: Connector, target: Target, login: Login, timeout: float) -> KeysFile:
    if not login.has_shell:
        raise Failed(f"The key gets no shell, so {login.keys_file or 'authorized_keys'} cannot be edited.")
    return KeysFile(connector, target, login.keys_file, timeout)


def _require_another_key(connector: Connector, target: Target, refused: KeyPair, timeout: float) -> None:
    """A host that lets nobody in may be broken for now, and list the old key all the same."""
    verdict = check_connection(connector, replace(target, sudo=False), timeout=timeout)
    if not verdict.ok:
        raise Failed(verdict.message)
    if log_in(connector, target, refused, timeout=timeout):
        raise Failed("It refused the key, and accepted it a moment later.")
