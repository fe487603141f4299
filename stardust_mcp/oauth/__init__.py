"""OAuth for MCP clients, with django-oauth-toolkit. A consent makes an ordinary token."""
