"""`POST /mcp`. The view authenticates a token, and the tools hand its calls to the dispatcher."""
