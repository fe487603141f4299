"""`{% load ui %}`: the pieces of `admin_ui.html` as filters."""

from django import template

from stardust_mcp.admin_ui import html
from stardust_mcp.core.text import visible

register = template.Library()
for piece in (html.ago, html.badge, html.code, html.copyable, html.exactly, html.link, html.pre, visible):
    register.filter(piece.__name__, piece)
