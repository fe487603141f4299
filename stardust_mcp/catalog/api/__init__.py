"""The HTTP API that apps call, and what the other packages build their own endpoints on."""
