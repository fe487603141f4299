"""Traces and alarms."""
