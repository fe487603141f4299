"""Ready configuration for MCP clients."""

import json
import shlex
from typing import Any


def configurations(base_url: str, secret: str) -> dict[str, str]:
    """What to paste, by client and by the file that it goes into."""
    url, bearer = f"{base_url}/mcp", f"Bearer {secret}"
    header = f'"Authorization: {bearer}"'
    over_http = {"url": url, "headers": {"Authorization": bearer}}
    bridged = {"command": "stardust-mcp", "args": ["bridge", url], "env": {"STARDUST_TOKEN": secret}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    curl = [f"curl {shlex.quote(url)}", f"-H {header}", "-H 'Content-Type: application/json'", f"-d '{request}'"]
    return {
        "Claude Code": f"claude mcp add --transport http stardust {shlex.quote(url)} --header {header}",
        "Cursor (~/.cursor/mcp.json)": _file("mcpServers", over_http),
        "VS Code (mcp.json)": _file("servers", {"type": "http"} | over_http),
        "Claude Desktop (claude_desktop_config.json)": _file("mcpServers", bridged),
        "curl": " \\\n  ".join(curl),
    }


def _file(section: str, server: dict[str, Any]) -> str:
    return json.dumps({section: {"stardust": server}}, indent=2)
