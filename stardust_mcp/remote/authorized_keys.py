"""Exchanging one key for another in an authorized_keys file. Every other byte of it stays."""

import re
import secrets
from collections.abc import Callable

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.connector import Connector, Unreachable
from stardust_mcp.remote.output import Capture
from stardust_mcp.remote.rewriting import Rewrite, Snapshot, rewrite, snapshot
from stardust_mcp.remote.shell import sh
from stardust_mcp.remote.target import Target

MAX_BYTES = 4 * 2**20

_ATTEMPTS = 3
# Options end at the first blank outside quotes.
_OPTIONS = rb'(?:(?:\\"|[^\s"]|"(?:\\"|[^"])*+")++[ \t]+)?'


def with_key(content: bytes, old: str, new: str) -> bytes:
    """Each line of the old key gets a copy above it with the new key, and so with the same options and comment."""
    if has_key(content, new):
        return content
    ending = b"\r\n" if b"\r\n" in content else b"\n"
    lines = []
    for line in _lines(content):
        if found := _line_of(old).match(line):
            copy = line[: found.start("key")] + new.split()[1].encode() + line[found.end("key") :]
            lines.append(copy if copy.endswith(b"\n") else copy + ending)
        lines.append(line)
    return b"".join(lines)


def without_key(content: bytes, old: str, new: str) -> bytes:
    """Adds the new key if that has gone meanwhile, so that no result lacks both."""
    return b"".join(line for line in _lines(with_key(content, old, new)) if not _line_of(old).match(line))


def has_key(content: bytes, public: str) -> bool:
    return any(map(_line_of(public).match, _lines(content)))


class KeysFile:
    """`path` is what sshd named. If it is empty, the file is the usual one."""

    def __init__(self, connector: Connector, target: Target, path: str, timeout: float) -> None:
        self._connector, self._target, self._timeout = connector, target, timeout
        self.path = path or self._usual_path()

    def check(self, public: str) -> None:
        """Raises unless the key stands in the file, and the file can be written."""
        found = self._read()
        self._require_key(found, public)
        self._require_writable(found)

    def add(self, old: str, new: str) -> None:
        self._require_key(self._edit(lambda content: with_key(content, old, new)), old, new)

    def remove(self, old: str, new: str) -> None:
        self._edit(lambda content: without_key(content, old, new))

    def _edit(self, change: Callable[[bytes], bytes]) -> Snapshot:
        """Tries again, since another node may be the same account, or share its home."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._edit_once(change)
            except Unreachable:
                raise
            except Failed:
                continue
        return self._edit_once(change)

    def _edit_once(self, change: Callable[[bytes], bytes]) -> Snapshot:
        found = self._read()
        before = _keys_in(found)
        if (after := change(before)) != before:
            self._require_writable(found)
            edit = Rewrite(path=found.path, expected=before, content=after, draft=f".stardust-{secrets.token_hex(8)}")
            done = rewrite(self._connector, self._target, edit, timeout=self._timeout, atomic_only=True)
            done.check(f"replace {found.path}")
        return found

    def _read(self) -> Snapshot:
        return snapshot(
            self._connector,
            self._target,
            self.path,
            roots=(),
            confined=False,
            max_bytes=MAX_BYTES,
            timeout=self._timeout,
        )

    def _require_key(self, found: Snapshot, *any_of: str) -> None:
        if not any(has_key(_keys_in(found), public) for public in any_of):
            raise Failed(
                f"The key is not listed in {self.path}: sshd has it from elsewhere "
                "(AuthorizedKeysCommand or AuthorizedKeysFile)."
            )

    def _require_writable(self, found: Snapshot) -> None:
        if not found.writable:
            raise Failed(f"{found.path} is read-only for {self._target.user or 'the login user'}.")

    def _usual_path(self) -> str:
        home = Capture(4096)
        done = self._connector.run(self._target, sh('printf %s "$HOME"'), timeout=self._timeout, stdout=home)
        done.check("find the home folder")
        return f"{bytes(home.data).decode(errors='surrogateescape').rstrip('/')}/.ssh/authorized_keys"


def _keys_in(found: Snapshot) -> bytes:
    """sshd names its AuthorizedKeysCommand as it does a file, and a script is not ours to edit."""
    return b"" if found.content is None or found.content.startswith(b"#!/") else found.content


def _lines(content: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


def _line_of(public: str) -> re.Pattern[bytes]:
    kind, encoded = (re.escape(word.encode()) for word in public.split()[:2])
    return re.compile(rb"[ \t]*+(?!#)%b%b[ \t]+(?P<key>%b)(?!\S)" % (_OPTIONS, kind, encoded))
