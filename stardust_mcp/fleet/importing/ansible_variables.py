"""Hosts' variables, with the templates filled in that only name another. Jinja itself could run commands."""

import re
from dataclasses import dataclass, field
from typing import Any

_TEMPLATE = re.compile(r"\{\{[^{}]*\}\}")
_FIRST_OF_GROUP = re.compile(r"groups\.([\w-]+)\.0")
_MAX_TEXT = 4096


@dataclass
class Variables:
    of_host: dict[str, dict[str, Any]] = field(default_factory=dict)
    first_host: dict[str, str] = field(default_factory=dict)  # of each group

    def text(self, host: str, variable: str, depth: int = 3) -> str:
        """Any other template stays, as a single word."""

        def fill(template: re.Match[str]) -> str:
            value = self._value(host, template[0][2:-2].strip(), depth - 1) if depth else None
            return re.sub(r"[^\w.|{}()\[\]/-]", "", template[0]) if value is None else value

        return _TEMPLATE.sub(fill, as_text(self.of_host[host].get(variable))[:_MAX_TEXT], count=10)[:_MAX_TEXT]

    def _value(self, host: str, expression: str, depth: int) -> str | None:
        """Knows `name`, `groups['web'][0]`, and `hostvars[…].name` for a host's name or the first of a group."""
        dotted = re.sub(r"""\[['"]([^'"\]]+)['"]\]|\[(0)\]""", r".\1\2", expression)
        if first := _FIRST_OF_GROUP.fullmatch(dotted):
            return self.first_host.get(first[1])
        if other := re.fullmatch(r"hostvars(?:\[(.+)\]|\.(.+))\.(\w+)", dotted):
            host, dotted = other[2] or (depth and self._value(host, other[1], depth - 1)) or "", other[3]
        return self.text(host, dotted, depth) if dotted in self.of_host.get(host, ()) else None


def as_text(value: object) -> str:
    if isinstance(value, dict) and "__ansible_unsafe" in value:  # how it prints what an inventory plugin found
        value = value["__ansible_unsafe"]
    if isinstance(value, dict) and "__ansible_vault" in value:
        return "{{ vault }}"
    return "" if value is None else str(value).strip()
