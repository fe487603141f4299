"""Benchmarks, each beside its peers in the same run. docs/performance.md has the method and the figures."""
