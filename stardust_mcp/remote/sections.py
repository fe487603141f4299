"""Several independent readings in one script, and the pieces that such scripts share."""

import re

from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Target

# `bounded SECONDS COMMAND...`: a dead mount or daemon costs its own section, not the whole reading.
PRELUDE = sh(
    """LC_ALL=C; export LC_ALL
if command -v timeout >/dev/null; then bounded() { timeout -s KILL "$@"; }; else bounded() { shift; "$@"; }; fi"""
)
# A login that is not root's often lacks the folders that hold `service`, `ss` and `ip`.
ADMIN_PATH = sh("PATH=$PATH:/usr/sbin:/sbin")
# What sudo prints before it runs the command all the same. For both `re` and `grep -E`.
SUDO_WARNING = r"^sudo: (unable to resolve host|unable to send audit message|setrlimit)"


def sudo(target: Target) -> Script:
    """The prefix of a typed operation's privileged command. It never waits for a password."""
    return sh("sudo -n" if target.sudo else "")


def without_sudo_warnings(text: str) -> str:
    return re.sub(rf"{SUDO_WARNING}.*\n?", "", text, flags=re.MULTILINE)


def compose(sections: dict[str, Script]) -> Script:
    parts = (sh("printf '\\n== %s ==\\n' @name@\n(@body@\n)", name=name, body=body) for name, body in sections.items())
    return join(PRELUDE, ADMIN_PATH, *parts, sh("exit 0"))


def split(text: str) -> dict[str, list[str]]:
    """The lines of each section that are not blank."""
    _, *parts = re.split(r"^== (\w+) ==$", text, flags=re.MULTILINE)
    found: dict[str, list[str]] = {}
    for name, body in zip(parts[::2], parts[1::2], strict=True):  # the first wins: a process can be named anything
        found.setdefault(name, [line for line in body.split("\n") if line.strip()])
    return found


def answered(found: dict[str, list[str]], section: str) -> list[str] | None:
    """The lines of a section that ends with `&& echo ok`, or None if it did not get there."""
    lines = found.get(section, [])
    return lines[:-1] if lines[-1:] == ["ok"] else None


def number(text: str) -> float | None:
    """None for anything but a plain decimal, such as "[N/A]", "-" or "nan"."""
    return float(text) if re.fullmatch(r"\s*[0-9]{1,20}(\.[0-9]+)?\s*", text) else None


def percent(part: float, whole: float) -> float | None:
    return round(100 * part / whole, 1) if whole > 0 else None
