"""Who does something. History and the audit keep the name as it was at the time."""

import getpass
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from django.db import models
from django.http import HttpRequest


class ActorKind(models.TextChoices):
    TOKEN = "token"
    USER = "user"
    WEBHOOK = "webhook"
    COMMAND_LINE = "command-line"
    SYSTEM = "system"


@dataclass(frozen=True, slots=True)
class Actor:
    kind: ActorKind
    name: str
    id: int | None = None

    @classmethod
    def of_request(cls, request: HttpRequest) -> "Actor":
        return cls(ActorKind.USER, request.user.get_username(), request.user.pk)

    @classmethod
    def of_command_line(cls) -> "Actor":
        try:
            name = os.environ.get("SUDO_USER") or getpass.getuser()
        except (KeyError, OSError):
            name = f"uid {os.getuid()}"
        return cls(ActorKind.COMMAND_LINE, name)

    @property
    def token_id(self) -> int | None:
        return self.id if self.kind == ActorKind.TOKEN else None


SYSTEM = Actor(ActorKind.SYSTEM, "system")

_current: ContextVar[Callable[[], Actor]] = ContextVar("actor", default=lambda: SYSTEM)


def current_actor() -> Actor:
    """The actor for signal handlers, which cannot be handed one. Operations take theirs as an argument."""
    return _current.get()()


@contextmanager
def acting_as(actor: Callable[[], Actor]) -> Iterator[None]:
    previous = _current.set(actor)
    try:
        yield
    finally:
        _current.reset(previous)
