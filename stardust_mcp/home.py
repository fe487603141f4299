"""The folder that holds all state, and the secret key inside it."""

import hmac
import json
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "manage.py").exists() and not (PACKAGE / "templates").exists() else None
SECRET_KEY_FILE = "secret_key"
OLD_KEYS_FILE = "secret_key.old"  # only while a rotation is unfinished
KEY_LABEL_PREFIX = "stardust-mcp-key-"


def prepare_home() -> Path:
    default = CHECKOUT / "var" if CHECKOUT else platformdirs.user_data_path("stardust-mcp")
    home = Path(os.environ.get("STARDUST_HOME") or default).expanduser().resolve()
    home.mkdir(parents=True, exist_ok=True)
    if home.stat().st_mode & 0o077:
        home.chmod(0o700)
    return home


def stored_secret_key(home: Path) -> str:
    path = home / SECRET_KEY_FILE
    if not path.exists():
        # Linked into place, so that processes which start together agree on one whole key.
        with tempfile.NamedTemporaryFile("w", dir=home) as draft, suppress(FileExistsError):
            draft.write(new_secret_key())
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()


def new_secret_key() -> str:
    return secrets.token_urlsafe(48)


def store_secret_key(home: Path, key: str) -> None:
    _replace(home / SECRET_KEY_FILE, key)


def stored_old_keys(home: Path) -> list[str]:
    try:
        return list(json.loads((home / OLD_KEYS_FILE).read_text()))
    except FileNotFoundError:
        return []


def store_old_keys(home: Path, keys: list[str]) -> None:
    if keys:
        _replace(home / OLD_KEYS_FILE, json.dumps(keys))
    else:
        (home / OLD_KEYS_FILE).unlink(missing_ok=True)


def key_id(key: str) -> str:
    """Names a key without giving it away."""
    return hmac.digest(key.encode(errors="surrogateescape"), b"stardust_mcp key id", "sha256").hex()[:16]


def key_label(home: Path, key: str | None) -> str:
    """The same for processes that write with the same key: this one, or else whichever is in this very home."""
    return KEY_LABEL_PREFIX + (key_id(key) if key else f"home-{home.stat().st_ino}")


def _replace(path: Path, text: str) -> None:
    """Whole or not at all, and on the disk before anything is encrypted with it."""
    path = path.resolve()
    draft, owner = path.with_name(f"{path.name}.draft"), (path if path.exists() else path.parent).stat()
    draft.unlink(missing_ok=True)
    with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        if os.geteuid() == 0:  # under sudo, the server's own user must still be able to read it
            os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
