from dataclasses import dataclass

from django.utils.crypto import salted_hmac

FORMAT = 1
MANIFEST = "manifest.json"
TABLES = "tables/"
ARCHIVES = "archives/"
SPOOL = "audit-spool/"


@dataclass(frozen=True)
class Manifest:
    format: int
    version: str
    time: str
    key_fingerprint: str
    migrations: list[list[str]]  # the last of each app
    last_ids: dict[str, int]  # by table

    @property
    def migration_keys(self) -> list[tuple[str, str]]:
        return [(app, name) for app, name in self.migrations]


def fingerprint_of(secret_key: str) -> str:
    return salted_hmac("stardust_mcp", "backup", secret_key, algorithm="sha256").hexdigest()
