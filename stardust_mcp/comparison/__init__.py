"""Comparing a file, or a listing, across nodes."""
