"""Replacing the secret key. docs/key-rotation.md says what becomes of each thing that depends on it."""
