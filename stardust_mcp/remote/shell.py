"""Shell scripts whose values are quoted by construction."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import LiteralString

from stardust_mcp.protocol.failures import InvalidParams

_PLACEHOLDER = re.compile(r"@([a-z_][a-z0-9_]*)@")


@dataclass(frozen=True, repr=False)  # no repr: a script may hold secrets
class Script:
    """POSIX shell code. Make one with `sh`, or with `Script.raw` for text that is meant to be code."""

    text: str

    def __post_init__(self) -> None:
        if "\0" in self.text:
            raise InvalidParams("A command, path or name cannot contain a NUL character.")

    @classmethod
    def raw(cls, text: str) -> "Script":
        return cls(text)


Value = str | int | Script | Sequence[str]


def sh(template: LiteralString, /, **values: Value) -> Script:
    """Fill in each `@name@`: a string or number as one word, a sequence as one word each, a Script as code.

    A placeholder must stand outside any quotes in the template.
    """
    return Script(_PLACEHOLDER.sub(lambda match: _render(values[match[1]]), template))


def join(*scripts: Script) -> Script:
    """The scripts, one after another."""
    return Script("\n".join(script.text for script in scripts))


def piped(source: Script, into: Script) -> Script:
    """`source | into`, with the exit status of `source`: many shells have no pipefail."""
    return sh(
        '{ status=$({ { (@source@\n) 3>&- 4>&-; echo $? >&3; } | @into@ >&4; } 3>&1); } 4>&1; (exit "$status")',
        source=source,
        into=into,
    )


def _render(value: Value) -> str:
    if isinstance(value, Script):
        return value.text
    if isinstance(value, str | int):
        # Always in quotes: bare, `a=b` or `done` would be syntax at the start of a command.
        quoted = shlex.quote(str(value))
        return quoted if quoted.startswith("'") or isinstance(value, int) else f"'{quoted}'"
    return " ".join(_render(word) for word in value)
