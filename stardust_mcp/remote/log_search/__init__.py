"""Counting a log's lines by pattern. The node narrows the log down; every figure comes from the masked lines."""
