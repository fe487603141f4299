"""Hiding secrets in text and in JSON values. Every pattern here runs in linear time."""

import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

from ahocorasick_rs import AhoCorasick, MatchKind

Span = tuple[int, int]

MASK = "[MASKED]"
MIN_SECRET_LENGTH = 6  # shorter values, such as "true" or "8080", would blank out ordinary text

_NAME_ENDING = 64  # characters
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SENSITIVE_NAME = re.compile(
    r"""(?: password | passwd | passphrase | secret | credential | (?<![a-z])(?:pass|dsn) | _pwd | token | cookie
          | authorization | (?:api|app|private|access|signing|encryption|master|license|auth|account)_?key )s?
        (?:_(?:key|base|hash|value|salt))*$""",
    re.VERBOSE,
)
_HINT = re.compile(r"pass|pwd|secret|credential|dsn|token|cookie|auth|key|bearer|://|sd[a-z]{2,5}_")

_OWN_SECRET = re.compile(r"sd[a-z]{2,5}_[A-Za-z0-9]{32}")
# Without its last line a key is masked to the end of the text: the rest of it may have been cut off.
PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z0-9 ]{0,50}-----|\Z)", re.DOTALL
)
_URL_AUTHORITY = re.compile(r"(://[^\s/:]*+:)([^\s/\"]++)")
_AUTH_HEADER = re.compile(
    r"(?i)((?<![a-z])bearer[ \t]{1,8}(?=[\w.~+/=-]{8})|authorization[\"']?: {0,8}[\"']?(?:basic|bearer|token) {1,8})"
    r"[\w.~+/=-]++"
)
_NAME = re.compile(
    r"""(?<![\w.-])(?: (--[\w-]++)[ ](?=[^\s-]) | ([\w.-]++)(?:\\?["'])?(?:[ \t]{0,8}=>?|:)[ \t]{0,8} )""", re.VERBOSE
)
_VALUE = re.compile(r"""(\\?["'])((?:(?!\1)(?:\\.|[^\n]))*+)|[^\s"'&]++""")
_NOT_A_SECRET = re.compile(
    r"(?i)\[MASKED\]|(?:true|false|null|none|yes|no|bearer|basic|token)(?![^\s,;}])|[\[{=]|\$[{(]"
)
# What common programs print in the form of an assignment. Matched from the start of the name.
_NOT_AN_ASSIGNMENT = re.compile(
    r"""(?<![ ]{2})PASS:[ ]                                   # a test's verdict; indented, it is a key in YAML
      | NOPASSWD: | PASSWD:[ ]?(?:/|ALL\b)                    # sudoers
      | passwd:[ \t]++(?:files|compat|sss|db|ldap|nis|systemd|winbind|password|all|user|Authentication|You|Have)\b
      | [\w.-]++:[ ](?:Permission[ ]denied|No[ ]such[ ]|Is[ ]a[ ]directory|Operation[ ]not[ ]|Read-only[ ]file)
      | [\w.-]*[tT]okens["']?[:=][ ]?\d++(?![^\s,;}])         # a count""",
    re.VERBOSE,
)


class Verbatim(str):
    """Text that the masker leaves alone: the encoded bytes of a download."""


@lru_cache(maxsize=4096)
def _is_sensitive(name_ending: str) -> bool:
    return bool(_SENSITIVE_NAME.search("_".join(_WORD.findall(name_ending)).lower()))


def is_sensitive_name(name: str) -> bool:
    """True for DB_PASSWORD, apiKey and SECRET_KEY_BASE; false for token_name and PASSWORD_FILE."""
    return _is_sensitive(name[-_NAME_ENDING:])


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        known = sorted({secret for secret in secrets if len(secret) >= MIN_SECRET_LENGTH and secret not in MASK})
        self._known = AhoCorasick(known, matchkind=MatchKind.LeftmostLongest) if known else None
        self._secrets = known

    def line(self, line: str) -> str:
        """For text that is masked a line at a time: it also hides each line of a stored secret that has several."""
        line = self.text(line)
        return self._secret_lines.known_values(line) if self._secret_lines else line

    @cached_property
    def _secret_lines(self) -> "Masker | None":
        lines = [line.strip() for secret in self._secrets if "\n" in secret for line in secret.split("\n")]
        return Masker(lines) if lines else None

    def text(self, text: str) -> str:
        if len(text) < MIN_SECRET_LENGTH:
            return text
        if self._known and (known := self._known_spans(text)):
            return _cover(text, _with_patterns(text, known))
        if not _HINT.search(text.lower()):
            return text
        for find in _PATTERNS:
            text = _cover(text, find(text))
        return text

    def spans(self, text: str) -> list[Span]:
        """Where in `text` the values stand that the method `text` hides, in order."""
        return _with_patterns(text, self._known_spans(text)) if len(text) >= MIN_SECRET_LENGTH else []

    def known_values(self, text: str) -> str:
        """Hides only the stored secrets, not what merely looks like one."""
        return _cover(text, self._known_spans(text))

    def _known_spans(self, text: str) -> list[Span]:
        if not self._known:
            return []
        text = text.encode(errors="replace").decode()
        if not (found := self._known.find_matches_as_indexes(text)):
            return []
        # Whoever can store a secret could otherwise show another one, by storing the text that leads up to it.
        found += self._overlapping.find_matches_as_indexes(text, overlapping=True)
        return _union((start, end) for _, start, end in found)

    @cached_property
    def _overlapping(self) -> AhoCorasick:
        """It leaves out each secret that ends in another, so that at most one match ends at any place."""
        kept: list[str] = []
        for backwards in sorted(secret[::-1] for secret in self._secrets):
            if not (kept and backwards.startswith(kept[-1])):
                kept.append(backwards)
        return AhoCorasick([backwards[::-1] for backwards in kept])

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return value if isinstance(value, Verbatim) else self.text(value)
        if isinstance(value, dict):
            return self._object(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        return value

    def _object(self, entries: dict[Any, Any]) -> dict[Any, Any]:
        masked = {}
        for key, item in entries.items():
            # A flag such as has_secret, and an empty value, give nothing away.
            if item and item is not True:
                item = MASK if _is_sensitive(str(key)[-_NAME_ENDING:]) else self.value(item)
            is_text = isinstance(key, str) and (len(key) > 32 or not key.isidentifier())
            masked[self.text(key) if is_text else key] = item
        return masked


def _private_keys(text: str) -> Iterable[Span]:
    return (match.span() for match in PRIVATE_KEY.finditer(text))


def _own_secrets(text: str) -> Iterable[Span]:
    return (match.span() for match in _OWN_SECRET.finditer(text))


def _url_passwords(text: str) -> Iterable[Span]:
    for match in _URL_AUTHORITY.finditer(text):
        if (length := match[2].rfind("@")) >= 0:
            yield match.start(2), match.start(2) + length


def _header_credentials(text: str) -> Iterable[Span]:
    return ((match.end(1), match.end()) for match in _AUTH_HEADER.finditer(text))


def _assigned_secrets(text: str) -> Iterable[Span]:
    """Where the values stand in `password=x`, `"apiKey": "x"` and `--token x`."""
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        if not is_sensitive_name(name[1] or name[2]) or _NOT_A_SECRET.match(text, position):
            continue
        if not _NOT_AN_ASSIGNMENT.match(text, name.start()) and (value := _VALUE.match(text, position)):
            start, position = value.span(2) if value[1] else value.span()
            if start < position:
                yield start, position


# Each searches the text as the one before it has left it.
_PATTERNS = (_private_keys, _own_secrets, _url_passwords, _header_credentials, _assigned_secrets)


def _with_patterns(text: str, known: list[Span]) -> list[Span]:
    """The patterns also search the text as it is, since a stored secret may be the very word that they look for."""
    if not _HINT.search(text.lower()):
        return known
    found: list[Span] = []
    for spans in [known, []] if known else [known]:
        for find in _PATTERNS:
            spans = _merged(spans, find(_cover(text, spans)))
        found += spans
    return _union(found)


def _union(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _merged(covered: list[Span], found: Iterable[Span]) -> list[Span]:
    """All spans in the original text, of which `found` are given as places in the text with `covered` masked."""
    starts, shifts = [], [0]
    for start, end in covered:
        starts.append(start - shifts[-1])
        shifts.append(shifts[-1] + end - start - len(MASK))
    merged, taken = [], 0
    for start, end in found:
        before, through = bisect_right(starts, start - len(MASK)), bisect_left(starts, end)
        merged += [*covered[taken:before], (start + shifts[before], end + shifts[through])]
        taken = through
    return merged + covered[taken:]


def _cover(text: str, spans: Iterable[Span]) -> str:
    kept, position = [], 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    return MASK.join([*kept, text[position:]]) if kept else text


class MaskingFormatter(logging.Formatter):
    """Masks whole log records, tracebacks included. Logging must not query, so it uses the masker last loaded."""

    masker = Masker()

    def format(self, record: logging.LogRecord) -> str:
        return self.masker.text(super().format(record))
