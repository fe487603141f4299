"""The stdio server and the stdio-to-HTTP bridge. No Django."""
