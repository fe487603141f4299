"""The platform's own SSH key: made on first use, and kept encrypted."""

import hashlib
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.conf import settings

from stardust_mcp.fleet.models import SshKey


def public_key() -> str:
    """The line for a node's authorized_keys."""
    stored = SshKey.objects.values_list("public", flat=True).first()
    return stored or _generate().public


def identity_file() -> str:
    """ssh reads keys from files only, so a copy lies in the private runtime folder until `remove_copies`."""
    path = _folder() / hashlib.sha256(public_key().encode()).hexdigest()[:16]
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(SshKey.objects.get().private)
        Path(draft.name).rename(path)
    return str(path)


def remove_copies() -> None:
    for path in _folder().glob("*"):
        path.unlink(missing_ok=True)


def _folder() -> Path:
    return Path(settings.STARDUST_RUNTIME_DIR) / "identity"


def _generate() -> SshKey:
    key = Ed25519PrivateKey.generate()
    halves = {
        "private": key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
        "public": key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode() + " stardust-mcp",
    }
    return SshKey.objects.get_or_create(pk=1, defaults=halves)[0]
