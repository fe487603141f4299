"""The ASGI application, which `serve` runs."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "stardust_mcp.settings")
django.setup(set_prefix=False)

from stardust_mcp.server.asgi.application import Application  # noqa: E402

application = Application()
