"""Targets, the channels that reach them, and the operations run there. No Django."""
