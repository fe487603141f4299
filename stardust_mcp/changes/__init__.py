"""The record of changes: who changed what, why, the diff, and what is needed to undo it."""
