"""What is known about one call or change, on its way into the audit."""

import hmac
import json
import os
import time
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

from stardust_mcp.audit.models import Entry, Kind, Outcome
from stardust_mcp.core.masking import Masker, Verbatim
from stardust_mcp.core.secret_keys import Key, keyring
from stardust_mcp.core.shell_masking import mask_code
from stardust_mcp.core.text import head_and_tail, storable

MAX_NAME = 200
MAX_ARGUMENTS = 2000
MAX_FULL_ARGUMENTS = 64 * 1024
MAX_OUTPUT = 4000
CODE_PARAMETERS = ("command", "args", "script")


def new_ref() -> str:
    return f"{time.time_ns():016x}{os.urandom(6).hex()}"  # ordered, so that its index grows at one end


@dataclass(slots=True, kw_only=True)
class Record:
    """The signature covers these fields in this order. A new one goes last, with a new version."""

    ref: str = field(default_factory=new_ref)
    kind: str = Kind.CALL.value
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    actor_kind: str = ""
    actor_name: str = ""
    token_id: int | None = None
    tool: str = ""
    action: str = ""
    caller_ip: str = ""
    user_agent: str = ""
    client_name: str = ""
    arguments: str = ""
    full_arguments: str = ""
    resources: str = ""
    outcome: str = Outcome.UNKNOWN.value
    error: str = ""
    duration_ms: int = 0
    exit_code: int | None = None
    output: str = ""
    approver: str = ""
    open_until: datetime | None = None
    version: int = 3
    projects: str = ""
    names: str = ""
    held: bool = False
    window_id: int | None = None

    def set_arguments(self, arguments: object, masker: Masker, *, whole: bool, runs: bool = False) -> None:
        """If the call `runs`, its shell code is kept to the end, however long it or the rest is."""
        code: list[str] = []

        def with_code_masked(value: object, name: object = "") -> object:
            if isinstance(value, dict):
                return {key: with_code_masked(item, key) for key, item in value.items()}
            if isinstance(value, list):
                return [with_code_masked(item, name) for item in value]
            if name in CODE_PARAMETERS and isinstance(value, str):
                code.append(value)
                return Verbatim(mask_code(value, masker))
            return value

        masked = masker.value(with_code_masked(arguments) if runs else arguments)
        text = storable(json.dumps(masked, ensure_ascii=False, default=str))
        self.arguments = text[:MAX_ARGUMENTS]
        if whole and len(text) > MAX_ARGUMENTS:
            self.full_arguments = text if code else text.encode()[:MAX_FULL_ARGUMENTS].decode(errors="ignore")

    def set_error(self, message: str, masker: Masker) -> None:
        self.error = storable(masker.text(message))[:MAX_ARGUMENTS]

    def set_output(self, masked: str) -> None:
        self.output = storable(head_and_tail(masked, MAX_OUTPUT))


FIELDS = tuple(each.name for each in fields(Record))
values_of = attrgetter(*FIELDS)
_SIGNED_FIELDS = {1: FIELDS.index("version"), 2: FIELDS.index("held")}  # how many, in each earlier version
_BLANK = Record()
_canonical = json.JSONEncoder(default=lambda moment: moment.astimezone(UTC).isoformat()).encode


def short_name(text: str, masker: Masker) -> str:
    """A name that the caller chose, fit for the record."""
    return text and storable(masker.text(text)[:MAX_NAME])


def sign(*values: Any, key: Key | None = None) -> str:
    return hmac.digest((key or keyring().current).derive("audit"), _canonical(values).encode(), "sha256").hex()


def signature_of(record: Record | Entry, key: Key | None = None) -> str:
    values = values_of(record)
    if count := _SIGNED_FIELDS.get(record.version):
        # An older row that has a value in a later column was changed, and so gets a signature that it cannot have.
        later = [name for name in FIELDS[count:] if name != "version"]
        if all(getattr(record, name) == getattr(_BLANK, name) for name in later):
            values = values[:count]
    return sign("entry", *values, key=key)
