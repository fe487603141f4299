"""Wiring: serve, apply, doctor, the demo, and the pages that span domains."""
