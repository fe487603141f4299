"""How well-known clients describe themselves, and where each then asks to return to."""

_USUAL = ["authorization_code", "refresh_token"]

SHAPES = {
    "claude.ai": (
        "https://claude.ai/api/mcp/auth_callback",
        {"grant_types": [*_USUAL, "urn:ietf:params:oauth:grant-type:jwt-bearer"], "scope": "claudeai"},
    ),
    "VS Code": (
        "http://127.0.0.1:50123/",
        {
            "grant_types": [*_USUAL, "urn:ietf:params:oauth:grant-type:device_code"],
            "redirect_uris": ["https://vscode.dev/redirect", "http://127.0.0.1/", "http://127.0.0.1:33418/"],
            "application_type": "native",
        },
    ),
    "ChatGPT": (
        "https://chatgpt.com/connector_platform_oauth_redirect",
        {
            "token_endpoint_auth_method": "private_key_jwt",
            "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        },
    ),
    "Cursor": ("cursor://anysphere.cursor-mcp/oauth/callback", {}),
    "Claude Code": ("http://localhost:51234/callback", {"redirect_uris": ["http://localhost/callback"]}),
}


def metadata_of(name):
    redirect_uri, own = SHAPES[name]
    usual = {"grant_types": _USUAL, "response_types": ["code"], "token_endpoint_auth_method": "none"}
    return usual | {"client_name": name, "redirect_uris": [redirect_uri]} | own
