"""A caller's regular expression, and the simpler search with which a node narrows a log down for it.

The node sees the raw log, so what it lets through may depend on a secret. Therefore it never runs the expression.
It looks for *terms*: runs of characters, one of which is in every match. A line counts only if a term occurs outside
its masked parts, so the node would have sent it whatever those hide, and if the expression matches the masked line.
"""

import re
import string
import warnings
from collections.abc import Iterator, Sequence
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.remote.regex_process import RegexProcess, TooSlow

Term = list[str]  # each item matches one character, and means the same to `re` and to `grep -E`

_CPU_SECONDS = 2  # for one batch of lines; an ordinary expression needs a thousandth of that
_LONGEST_TERM = 40
_SPECIAL = frozenset(r"\.[()*+?{|^$")
_ALPHANUMERIC = frozenset(string.ascii_letters + string.digits)
_POSIX_CLASSES = {
    "[:alnum:]": "A-Za-z0-9",
    "[:alpha:]": "A-Za-z",
    "[:blank:]": r" \t",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:punct:]": re.escape(string.punctuation),
    "[:space:]": r"\s",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9A-Fa-f",
}


class Grep:
    """Safe to share between threads. Close it."""

    def __init__(self, expression: str, *, ignore_case: bool = False, mask: str) -> None:
        if "\n" in expression:
            raise InvalidParams("grep matches within one line. Join alternatives with |.", field="grep")
        for name, members in _POSIX_CLASSES.items():
            expression = expression.replace(name, members)
        compiled, parsed = _compile(expression, re.IGNORECASE if ignore_case else 0)
        self.expression = expression
        self.ignore_case = bool(compiled.flags & re.IGNORECASE or re.search(r"\(\?[a-z]*i", expression))
        self.terms = ["".join(term) for term in _Terms(self.ignore_case, mask).of(parsed)]
        self.mask = mask
        self._has_term = re.compile("|".join(self.terms), re.ASCII | (re.IGNORECASE * self.ignore_case)).search
        self._search = compiled.search
        may_backtrack = set(expression) & (_SPECIAL - {"|"})
        self._process = RegexProcess(expression, compiled.flags, cpu_seconds=_CPU_SECONDS) if may_backtrack else None

    def matches(self, lines: Sequence[str], deadline: float) -> list[int]:
        """The indexes of the masked lines that match."""
        if not self.expression:
            return list(range(len(lines)))
        candidates = [index for index, line in enumerate(lines) if self._has_term(line.replace(self.mask, "\0"))]
        if not (self._process and candidates):
            return [index for index in candidates if self._search(lines[index])]
        try:
            return [candidates[found] for found in self._process.matches([lines[i] for i in candidates], deadline)]
        except TooSlow:
            raise InvalidParams(
                f"grep backtracks too much: it needed over {_CPU_SECONDS} s for a few lines. "
                "Avoid a repeat inside a repeat, as in (a+)+, and several .* in a row.",
                field="grep",
            ) from None

    def close(self) -> None:
        if self._process:
            self._process.close()


def _compile(expression: str, flags: int) -> tuple[re.Pattern[str], Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # about sets such as [[a]
            return re.compile(expression, flags), _parser.parse(expression, flags)
    except RecursionError:
        cause = "it is nested too deeply"
    except (re.error, OverflowError, ValueError) as error:
        cause = str(error)
    message = f"grep is not a regular expression: {cause}. To find one of \\.[()*+?{{|^$ itself, put a \\ before it."
    raise InvalidParams(message, field="grep")


class _Terms:
    def __init__(self, ignore_case: bool, mask: str) -> None:
        self._ignore_case = ignore_case
        self._mask = "\n".join(self._literal(character) or "" for character in mask)

    def of(self, items: Any) -> list[Term]:
        """The most selective choice of terms for a parsed expression. None, if it can match without any."""
        return max(self._choices(items), key=lambda terms: min(map(_selectivity, terms), default=0), default=[])

    def _choices(self, items: Any) -> Iterator[list[Term]]:
        run: Term = []
        for operator, argument in items:
            if atom := self._atom(operator.name, argument):
                run.append(atom)
                continue
            if operator.name.endswith("_REPEAT") and argument[0] > 0:
                least, most, repeated = argument
                if len(repeated) == 1 and (atom := self._atom(repeated[0][0].name, repeated[0][1])):
                    run += [atom] * min(least, _LONGEST_TERM)
                    if least == most < _LONGEST_TERM:
                        continue
                yield self.of(repeated)
            elif operator.name == "SUBPATTERN":
                yield self.of(argument[-1])
            elif operator.name == "BRANCH" and all(branches := [self.of(branch) for branch in argument[1]]):
                yield [term for terms in branches for term in terms]
            yield from self._parts(run)
            run = []
        yield from self._parts(run)

    def _parts(self, run: Term) -> Iterator[list[Term]]:
        """A mask that was copied from a result is not in the raw log, so the text on either side of it is a term."""
        for part in "\n".join(run).split(self._mask):
            if atoms := [atom for atom in part.split("\n") if atom]:
                yield [atoms[:_LONGEST_TERM]]

    def _atom(self, operator: str, argument: Any) -> str | None:
        if operator == "LITERAL":
            return self._literal(chr(argument))
        if operator != "IN":
            return None
        members: set[str] = set()
        for kind, value in argument:
            if kind.name == "LITERAL":
                members.add(chr(value))
            elif kind.name == "RANGE" and value[1] < 128:
                members.update(map(chr, range(value[0], value[1] + 1)))
            elif kind.name == "CATEGORY" and value.name == "CATEGORY_DIGIT":
                members.update(string.digits)
            else:
                return None
        return f"[{''.join(sorted(members))}]" if members <= _ALPHANUMERIC else None

    def _literal(self, character: str) -> str | None:
        if character == "\ufffd" or not (character.isprintable() or character == "\t"):
            return None  # it may stand for other bytes in the log
        if self._ignore_case and not character.isascii():  # the node folds only ASCII
            return f"({'|'.join(sorted({character, character.lower(), character.upper()}))})"
        return f"\\{character}" if character in _SPECIAL else character


def _selectivity(term: Term) -> float:
    return sum(0.3 if atom.startswith("[") else 1 for atom in term)
