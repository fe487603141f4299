"""Matching a caller's value against an admin's regular expression."""

import re
import warnings
from contextlib import closing

from stardust_mcp.remote.regex_process import RegexProcess, TooSlow

MAX_LENGTH = 500

_CPU_SECONDS = 0.5  # a pattern as common as `([a-z]+\.?)+` takes years on some short values


def check(pattern: str) -> None:
    """Raises ValueError unless it is a regular expression that means what it seems to."""
    if len(pattern) > MAX_LENGTH:
        raise ValueError(f"is longer than {MAX_LENGTH} characters")
    if re.search(r"\[:[a-z]+:\]", pattern):
        raise ValueError("has a POSIX class such as [:digit:]. Write a range, such as [0-9]")
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            re.compile(pattern, re.ASCII)
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise ValueError(f"is no regular expression: {error}") from None


def mismatch(pattern: str, value: str) -> str:
    """What is wrong with the value, to follow its name in a sentence. Empty if it fits. It never quotes the value."""
    # `[a-z-]+` is meant for names, and would also admit `-delete`.
    if value.startswith("-") and not pattern.removeprefix("^").startswith(("-", r"\-")):
        return "must not start with '-', which a command would take for an option"
    with closing(RegexProcess(pattern, re.ASCII, cpu_seconds=_CPU_SECONDS, whole=True)) as process:
        try:
            return "" if process.matches([value]) else f"must match {pattern} as a whole"
        except TooSlow:
            return f"could not be matched against {pattern} in time"
