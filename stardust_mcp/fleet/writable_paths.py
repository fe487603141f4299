"""A node's `writable_paths`: where an operate grant may edit files, and what checks and applies an edit."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from django.core.exceptions import ValidationError

from stardust_mcp.core.text import storable
from stardust_mcp.protocol.arguments import suggest

EXAMPLE = '[{"path": "/etc/nginx", "validate": "nginx -t", "reload": "sudo -n systemctl reload nginx"}]'

_KEYS = ("path", "validate", "reload")


@dataclass(frozen=True)
class WritablePath:
    path: str  # a folder, or one file
    validate: str = ""
    reload: str = ""

    def names(self, path: str) -> bool:
        """By its spelling alone. Where links lead, only the node can tell."""
        return ".." not in path.split("/") and PurePosixPath(path).is_relative_to(self.path)


def parse_writable_paths(written: object) -> list[WritablePath]:
    if not isinstance(written, list):
        raise ValidationError(f"Expected a list, such as {EXAMPLE}.")
    rules = [_parse(entry) for entry in written]
    paths = [PurePosixPath(rule.path) for rule in rules]
    if twice := next((path for path in paths if paths.count(path) > 1), None):
        raise ValidationError(f"{str(twice)!r} is listed twice.")
    return rules


def _parse(entry: object) -> WritablePath:
    written = {"path": entry} if isinstance(entry, str) else entry
    if not isinstance(written, dict):
        raise ValidationError(f"Expected a path with its commands, such as {EXAMPLE}.")
    values = {str(key).strip().lower(): "" if value is None else value for key, value in written.items()}
    for key, value in values.items():
        if key not in _KEYS:
            raise ValidationError(f"Unknown key {key!r}." + (suggest(key, _KEYS) or f" Known: {', '.join(_KEYS)}."))
        if not isinstance(value, str) or storable(value) != value:
            raise ValidationError(f"{key} must be text, without a NUL.")
    path = values.get("path", "").strip()
    if not path.startswith("/") or ".." in path.split("/"):
        raise ValidationError(f"{path!r} is not an absolute path without '..'.")
    if "*" in path or "?" in path:
        raise ValidationError(f"{path!r} is a pattern. Name a folder or a file.")
    return WritablePath(path, values.get("validate", "").strip(), values.get("reload", "").strip())
