"""The platform's own metrics, for Prometheus."""
