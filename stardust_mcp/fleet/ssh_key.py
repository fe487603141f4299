"""The platform's own SSH key: made on first use, and kept encrypted. During a rotation there are two."""

import hashlib
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from django.conf import settings
from django.db.models import QuerySet

from stardust_mcp.core.prepared import prepared
from stardust_mcp.fleet.models import RotatedNode, SshKey


def public_key() -> str:
    """The line for a node's authorized_keys. During a rotation, that of the new key."""
    return _public_keys()[-1]


def identity_file(public: str = "") -> str:
    """ssh reads keys from files only, so a copy lies in the private runtime folder until `remove_copies`."""
    public = public or public_key()
    path = _copy_of(public)
    # A rotation may have deleted the key just now. ssh passes over a file that is missing.
    if not path.exists() and (key := SshKey.objects.filter(public=public).first()):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
            draft.write(key.private)
        Path(draft.name).rename(path)
    return str(path)


class IdentityFiles:
    """The platform's keys as they are now."""

    def __init__(self) -> None:
        publics = _public_keys()
        self._oldest_first = [identity_file(public) for public in publics]
        self._rotated: set[int] = set()
        if len(publics) > 1:
            self._rotated.update(RotatedNode.objects.filter(key__public=publics[-1]).values_list("node_id", flat=True))

    def of(self, node_id: int) -> list[str]:
        """The likelier key comes first, since sshd counts each refused one against MaxAuthTries."""
        return self._oldest_first[::-1] if node_id in self._rotated else self._oldest_first


def is_copy(path: str) -> bool:
    return Path(path).parent == _folder()


def remove_copy(public: str) -> None:
    _copy_of(public).unlink(missing_ok=True)


def remove_copies() -> None:
    for path in _folder().glob("*"):
        path.unlink(missing_ok=True)


def generate(number: int) -> SshKey:
    """Of several processes that make the key with this number, all get the first one's."""
    key = Ed25519PrivateKey.generate()
    halves = {
        "private": key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
        "public": key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode() + " stardust-mcp",
    }
    return SshKey.objects.get_or_create(pk=number, defaults=halves)[0]


def _public_keys() -> list[str]:
    return _stored_public_keys() or [generate(1).public]


@prepared
def _stored_public_keys() -> QuerySet[SshKey, str]:
    return SshKey.objects.order_by("pk").values_list("public", flat=True)


def _copy_of(public: str) -> Path:
    return _folder() / hashlib.sha256(public.encode()).hexdigest()[:16]


def _folder() -> Path:
    return Path(settings.STARDUST_RUNTIME_DIR) / "identity"
