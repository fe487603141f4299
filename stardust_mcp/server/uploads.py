from collections.abc import Mapping
from typing import Any


def is_upload(environ: Mapping[str, Any]) -> bool:
    """An archive may be far larger than any other body, so its view reads the stream itself."""
    return environ["REQUEST_METHOD"] == "PUT" and str(environ["PATH_INFO"]).startswith("/api/v1/deploys/")
