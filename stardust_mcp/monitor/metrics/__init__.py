"""Metrics that a server with Prometheus's HTTP API holds."""
