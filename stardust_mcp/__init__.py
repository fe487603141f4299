"""Stardust MCP: AI agents operate real servers and apps, within what an operator granted."""

__version__ = "0.2.0"
