"""From OTLP requests to figures for each operation, and a sample of whole traces."""
