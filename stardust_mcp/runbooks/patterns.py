"""Matching a caller's value against an admin's regular expression."""

import json
import re
import subprocess
import sys
import warnings

MAX_LENGTH = 500

# `re` holds the interpreter's lock and cannot be stopped, and a pattern as common as `([a-z]+\.?)+` takes years on
# some short values. So a child process matches, and its timer kills it after half a second of CPU.
_MATCHER = """
import json, re, signal, sys
pattern, value = json.load(sys.stdin)
signal.setitimer(signal.ITIMER_VIRTUAL, 0.5)
print("yes" if re.fullmatch(pattern, value, re.ASCII) else "no", end="")
"""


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
    argv, request = [sys.executable, "-I", "-S", "-c", _MATCHER], json.dumps([pattern, value])
    answer = subprocess.run(argv, input=request, capture_output=True, text=True, check=False).stdout
    if not answer:
        return f"could not be matched against {pattern} in time"
    return "" if answer == "yes" else f"must match {pattern} as a whole"
