"""The local process of a channel (ssh, wsl.exe or sh) and its three streams."""

import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_CHUNK = 262144
_PLATFORMS_OWN = ("DATABASE_URL", "DJANGO_SETTINGS_MODULE")


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """Ours, without the platform's own secrets and settings."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith("STARDUST_") and k not in _PLATFORMS_OWN}
    if sys.platform == "win32":  # some MCP clients withhold it, and ssh.exe then ends without a word
        kept.setdefault("PROGRAMDATA", kept.get("SYSTEMDRIVE", "C:") + r"\ProgramData")
    return {**kept, **extra}


if sys.platform == "win32":
    import threading

    class Child:
        def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path | None = None) -> None:
            self._process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment(env),
                cwd=cwd,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
            assert self._process.stdin and self._process.stdout and self._process.stderr
            self._pipes = (self._process.stdin, self._process.stdout, self._process.stderr)

        def read(self, stream: int) -> bytes:
            return self._pipes[stream].read(_CHUNK)

        def write(self, data: bytes) -> None:
            self._pipes[0].write(data)

        def close_input(self) -> None:
            # Closing a pipe waits for a write that is blocked on it.
            threading.Thread(target=self._pipes[0].close, daemon=True).start()

        def kill(self) -> None:
            self._process.kill()
            self._process.wait()

        def close(self) -> None:
            """Each pipe closes with its last user: closing one under a blocked reader would block too."""

else:

    class Child:
        """Streams are socket pairs, not pipes. A shared ssh connection holds the far ends and may be frozen,
        and only a socket can be shut down under a thread that is blocked on it.
        """

        def __init__(self, argv: Sequence[str], env: Mapping[str, str], cwd: Path | None = None) -> None:
            self._ours, theirs = zip(*(socket.socketpair() for _ in range(3)), strict=True)
            try:
                # A session of its own: the watchdog kills a whole process group, which must not be ours.
                self._process = subprocess.Popen(
                    argv,
                    stdin=theirs[0],
                    stdout=theirs[1],
                    stderr=theirs[2],
                    env=environment(env),
                    cwd=cwd,
                    start_new_session=True,
                )
            except OSError:
                self.close()
                raise
            finally:
                for end in theirs:
                    end.close()

        def read(self, stream: int) -> bytes:
            try:
                return bytes(self._ours[stream].recv(_CHUNK))
            except ConnectionError:
                return b""

        def write(self, data: bytes) -> None:
            self._ours[0].sendall(data)

        def close_input(self) -> None:
            with suppress(OSError):
                self._ours[0].shutdown(socket.SHUT_WR)

        def kill(self) -> None:
            """End the process alone, not what it left running, and wake every thread that waits on it."""
            self._process.kill()
            for end in self._ours:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self._process.wait()

        def close(self) -> None:
            for end in self._ours:
                end.close()
