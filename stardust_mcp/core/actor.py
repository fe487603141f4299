"""Who does something. History and the audit keep the name as it was at the time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from django.db import models
from django.http import HttpRequest, HttpResponseBase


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


def user_as_actor(get_response: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        with acting_as(lambda: Actor.of_request(request)):
            return get_response(request)

    return middleware
