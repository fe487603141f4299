"""`python -m benchmarks [NAME…]` runs them all, or those named."""

import sys
from importlib import import_module

from benchmarks.figures import show

NAMES = (
    "calls",
    "waits",
    "scale",
    "contention",
    "remote",
    "file_edit",
    "stdio_launch",
    "ingest",
    "log_search",
    "archive_memory",
    "memory",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"There is no benchmark {', '.join(unknown)}. There are: {', '.join(NAMES)}.")
for name in sys.argv[1:] or NAMES:
    print(f"\n{name}", flush=True)
    show(import_module(f"benchmarks.{name}").run())
