"""Judging a new version by its traffic, and remembering the versions that were found bad."""
