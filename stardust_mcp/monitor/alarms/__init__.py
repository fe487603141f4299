"""Conditions that someone should know of: found by the worker, or reported by Alertmanager."""
