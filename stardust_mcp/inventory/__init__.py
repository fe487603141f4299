"""Inventory files: reading one, and applying its sections."""
