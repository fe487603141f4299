"""Ready configuration for MCP clients."""

import json
import shlex
from typing import Any


def configurations(base_url: str, secret: str) -> dict[str, str]:
    """What to paste, by client."""
    url, bearer = f"{base_url}/mcp", f"Bearer {secret}"
    header = f'"Authorization: {bearer}"'
    over_http = {"url": url, "headers": {"Authorization": bearer}}
    bridged = {"command": "stardust-mcp", "args": ["bridge", url], "env": {"STARDUST_TOKEN": secret}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    curl = [f"curl {shlex.quote(url)}", f"-H {header}", "-H 'Content-Type: application/json'", f"-d '{request}'"]
    return {
        "Claude Code": f"claude mcp add --transport http stardust {shlex.quote(url)} --header {header}",
        "Cursor: add this to ~/.cursor/mcp.json": _file("mcpServers", over_http),
        "VS Code: add this to your user profile's mcp.json": _file("servers", {"type": "http"} | over_http),
        "Claude Desktop: add this to claude_desktop_config.json, with stardust-mcp installed": _file(
            "mcpServers", bridged
        ),
        "curl": " \\\n  ".join(curl),
    }


def _file(section: str, server: dict[str, Any]) -> str:
    return json.dumps({section: {"stardust": server}}, indent=2)
