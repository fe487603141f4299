"""The folder that holds all state, and the secret key inside it."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent if (PACKAGE.parent / "manage.py").exists() and not (PACKAGE / "templates").exists() else None
SECRET_KEY_FILE = "secret_key"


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
            draft.write(secrets.token_urlsafe(48))
            draft.flush()
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    return path.read_text().strip()
