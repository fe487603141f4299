"""Tokens, grants, scope, approvals and the switches. `authorization` is the one place that says yes or no."""
