"""Waiting without a thread. A request that the ASGI server has taken can be parked until its condition changes."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.conf import settings
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone

from stardust_mcp.core import counters
from stardust_mcp.core.outages import is_outage
from stardust_mcp.core.waiting import Condition
from stardust_mcp.core.wakeups.subscriptions import Subscription, subscriptions
from stardust_mcp.protocol.failures import Busy
from stardust_mcp.protocol.resumable import Resumable

CLIENT_KEY = "stardust.client"  # in `request.META`
_OUTAGE_PAUSE = 1

_counting = threading.Lock()
_parked: Counter[str] = Counter()  # by caller
_EVERYONE = ""
_stopping_since = math.inf


@dataclass(slots=True)
class Client:
    """The other end of a request, as the ASGI server sees it."""

    hung_up: threading.Event = field(default_factory=threading.Event)
    # Set by a view whose answer may continue as an event stream: the messages to send after so many seconds.
    progress: Callable[[int], list[bytes]] | None = None


@dataclass(frozen=True, slots=True)
class Pause:
    """Asks the server to resume the request once it is woken, its client hangs up, or the time has passed."""

    subscription: Subscription
    seconds: float


class DeferredResponse(HttpResponse):
    """Passes through the middleware in place of the response that `rest` will return, which gets its headers."""

    def __init__(self, rest: Resumable[HttpResponseBase]) -> None:
        super().__init__()
        self.rest = rest


def client_of(request: HttpRequest) -> Client | None:
    """None under WSGI, where nothing can be parked."""
    client: Client | None = request.META.get(CLIENT_KEY)
    return client


@contextmanager
def parking_slot(caller: str) -> Iterator[None]:
    """Counts a request that may be parked, or raises Busy. One caller can have half of the process's slots."""
    total = settings.STARDUST_MAX_PARKED
    with _counting:
        for name, limit, whose in [(caller, max(1, total // 2), "of yours"), (_EVERYONE, total, "in all")]:
            if _parked[name] >= limit:
                raise Busy(
                    f"{limit} calls {whose} are waiting already (STARDUST_MAX_PARKED). "
                    "Nothing was started; try again shortly."
                )
        _parked.update([caller, _EVERYONE])
    try:
        yield
    finally:
        with _counting:
            _parked.subtract([caller, _EVERYONE])
            if not _parked[caller]:
                del _parked[caller]


def park(condition: Condition, seconds: float, client: Client, *, grace: float = 0) -> Resumable[None]:
    """Ends when the condition is met, the time is up, the client hangs up, or `grace` seconds into a shutdown."""
    deadline = time.monotonic() + seconds
    with subscriptions.subscribe(condition.topics) as subscription, counters.in_progress("waiting parked"):
        while not client.hung_up.is_set():
            subscription.woken = False  # before the clock of a shutdown is read, which wakes everyone
            left = min(deadline, _stopping_since + grace) - time.monotonic()
            if left <= 0:
                return
            try:
                if condition.is_met():
                    return
            except DatabaseError as error:
                if not is_outage(error):
                    raise
                left = min(left, _OUTAGE_PAUSE)
            if condition.expires and (until_expiry := (condition.expires - timezone.now()).total_seconds()) > -1:
                left = min(left, max(until_expiry, 0.05))
            yield Pause(subscription, left)


def begin_shutdown() -> None:
    global _stopping_since
    _stopping_since = min(_stopping_since, time.monotonic())
    subscriptions.wake_all()
