"""How this process reaches targets, and where it keeps what connections share."""

import hashlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.target import Target

# A socket's path holds 104 bytes on macOS. Our name takes 25 of them, and ssh adds 17 while it binds.
_MAX_SOCKET_FOLDER = 60


@dataclass(frozen=True, kw_only=True)
class Options:
    runtime_dir: Path
    connect_timeout: float = 10
    ssh_executable: str = "ssh"
    ssh_flags: tuple[str, ...] = ()
    control_master: bool = True
    control_persist: int = 60
    max_sessions: int = 8  # on a target's shared connection; sshd allows ten
    max_connections: int = 64  # to a target, for calls that find those sessions taken
    wsl_executable: str = "wsl.exe"
    wsl_start_timeout: float = 90
    # Asked after a refused login: the keys may have been rotated since the target was made.
    with_current_keys: Callable[[Target], Target] | None = None

    @property
    def shares_connections(self) -> bool:
        return self.control_master and sys.platform != "win32"

    def unshared(self) -> "Options":
        return replace(self, control_master=False)

    def folder(self) -> Path:
        return _private(self.runtime_dir.absolute())

    def socket_folder(self) -> Path:
        """The runtime folder or, when that is too deep for a socket, a short one that stands for it."""
        folder = self.folder()
        if len(bytes(folder)) <= _MAX_SOCKET_FOLDER:
            return folder
        return _private(Path("/tmp", f"stardust-{hashlib.sha256(bytes(folder)).hexdigest()[:16]}"))


@dataclass(frozen=True, kw_only=True)
class Collect:
    """The optional sections of a probe."""

    docker: bool = True
    processes: bool = True
    services: bool = True
    gpu: bool = True


def _private(folder: Path) -> Path:
    """Whoever can write here can stand in for any node, so the folder must be ours alone."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform != "win32":
        status = folder.stat()
        if {status.st_uid, folder.lstat().st_uid} != {os.geteuid()}:
            raise Failed(f"{folder} belongs to another user, so it cannot hold ssh connections.")
        if status.st_mode & 0o077:
            folder.chmod(0o700)
    return folder
