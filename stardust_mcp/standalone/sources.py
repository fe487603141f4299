"""Where the standalone server looks for its config."""

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from stardust_mcp.remote.config import Config, dsh_home, parse_config, read_json
from stardust_mcp.standalone.stdio import log


def load_config() -> Config:
    """The config of the first usable source. Those before it join its `errors`, so that a client sees them too."""
    ignored = []
    for source, read in _sources():
        try:
            config = parse_config(read())
            break
        except (ValueError, RecursionError) as error:
            ignored.append(f"ignoring {source}: {error}")
    else:
        source, config = "(defaults — no targets configured)", parse_config({})
    log(f"config source: {source}")
    return replace(config, errors=(*ignored, *config.errors))


def _sources() -> Iterator[tuple[str, Callable[[], object]]]:
    if inline := os.environ.get("DSH_WSX_CONFIG", "").strip():
        yield "DSH_WSX_CONFIG", lambda: json.loads(os.fsencode(inline))  # as bytes, whatever the locale or BOM
    if named := os.environ.get("DSH_WSX_CONFIG_FILE", "").strip():
        path = Path(os.path.expanduser(named))  # noqa: PTH111 - Path's version raises on an unknown user
        yield f"DSH_WSX_CONFIG_FILE ({path})", lambda: read_json(path)
    resolved = dsh_home() / "remote-panel" / "config.resolved.json"
    if os.path.lexists(resolved):
        yield str(resolved), lambda: read_json(resolved)
