"""Where the standalone server looks for its config."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from stardust_mcp.remote.config import Config, dsh_home, parse_config, read_json
from stardust_mcp.standalone.stdio import log


def load_config() -> Config:
    """The config of the first usable source. Says on stderr which one that was, and what was wrong with others."""
    for source, read in _sources():
        try:
            config = parse_config(read())
        except (ValueError, RecursionError) as error:
            log(f"ignoring {source}: {error}")
        else:
            log(f"config source: {source}")
            return config
    log("config source: (defaults — no targets configured)")
    return parse_config({})


def _sources() -> Iterator[tuple[str, Callable[[], object]]]:
    if inline := os.environ.get("DSH_WSX_CONFIG", "").strip():
        yield "DSH_WSX_CONFIG", lambda: json.loads(inline.encode())  # as bytes, a byte order mark is allowed
    if named := os.environ.get("DSH_WSX_CONFIG_FILE", "").strip():
        path = Path(os.path.expanduser(named))  # noqa: PTH111 - Path's version raises on an unknown user
        yield f"DSH_WSX_CONFIG_FILE ({path})", lambda: read_json(path)
    resolved = dsh_home() / "remote-panel" / "config.resolved.json"
    if os.path.lexists(resolved):
        yield str(resolved), lambda: read_json(resolved)
