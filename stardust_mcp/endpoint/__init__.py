"""`POST /mcp`. A call goes one way: view, host, then one of the five tools or the road to an action."""
