"""JSON-RPC, the MCP revisions and the coercion of arguments. No Django."""
