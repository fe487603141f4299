"""Refusals that hold for every caller, before anything reaches a node."""

import re

from stardust_mcp.protocol.failures import Forbidden, InvalidParams

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:@-]{0,127}")


def require_mutations(name: str, allowed: bool) -> None:
    if not allowed:
        raise Forbidden(
            f"Refused: allowMutations is false for {name}, so it accepts no typed changes or uploads. "
            "An operator can set it to true (allow_mutations on the platform)."
        )


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def require_name(what: str, name: str) -> str:
    """A container's or service's name, which can be neither an option nor a pattern."""
    if not is_name(name):
        raise InvalidParams(
            f"Invalid {what} name {name[:80]!r}: use 1 to 128 letters, digits and _.:@- "
            "and start with a letter or digit."
        )
    return name


def require_absolute(what: str, path: str) -> str:
    if not path.startswith("/"):
        raise InvalidParams(f"{what} must be an absolute path, not {path[:80]!r}.")
    return path
