"""Ready configuration for MCP clients."""

import json
import shlex
from typing import Any

from stardust_mcp.access.models import ToolSet

_LISTS_NODES: dict[str, dict[str, Any]] = {
    ToolSet.COMPACT: {"name": "search_resources", "arguments": {"keyword": "", "resource_type": "node"}},
    ToolSet.DIRECT: {"name": "node_search", "arguments": {"keyword": ""}},
    ToolSet.REMOTE: {"name": "remote_status", "arguments": {}},
}


def configurations(base_url: str, secret: str, tools: str = ToolSet.COMPACT) -> dict[str, str]:
    """What to paste, by client."""
    url, bearer = f"{base_url}/mcp", f"Bearer {secret}"
    header = f'"Authorization: {bearer}"'
    over_http = {"url": url, "headers": {"Authorization": bearer}}
    bridged = {"command": "stardust-mcp", "args": ["bridge", url], "env": {"STARDUST_TOKEN": secret}}
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": _LISTS_NODES[tools]})
    curl = [f"curl {shlex.quote(url)}", f"-H {header}", "-H 'Content-Type: application/json'", f"-d '{request}'"]
    return {
        "Claude Code": f"claude mcp add --transport http stardust {shlex.quote(url)} --header {header}",
        "Cursor: add this to ~/.cursor/mcp.json": _file("mcpServers", over_http),
        "VS Code: add this to your user profile's mcp.json": _file("servers", {"type": "http"} | over_http),
        "Claude Desktop: add this to claude_desktop_config.json, with stardust-mcp installed": _file(
            "mcpServers", bridged
        ),
        "curl: this lists the token's nodes": " \\\n  ".join(curl),
    }


def _file(section: str, server: dict[str, Any]) -> str:
    return json.dumps({section: {"stardust": server}}, indent=2)
