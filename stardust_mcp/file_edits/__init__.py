"""Edits of text files on nodes: validated, reloaded, and undone everywhere if one node fails."""
