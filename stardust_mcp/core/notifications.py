"""Telling people. A message is stored at once and sent by the worker, so that no caller waits for a receiver."""

import logging
import re
import threading
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Min, Q
from django.utils import timezone

from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.core.outages import retrying
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import head_and_tail, visible
from stardust_mcp.core.times import readable
from stardust_mcp.protocol.failures import Failed

MAX_RETRY_SECONDS = 60  # later messages wait behind the one that is retried
GIVE_UP_AFTER = timedelta(minutes=30)
MIN_ATTEMPTS = 3

# Apprise logs the cause for debugging only, beside the URL and its credential: the system's or TLS's, or SMTP's.
_CAUSE = re.compile(r"""\[(?:Errno -?\d+|SSL[^\]]*)\][^'"()]*|timed out|(?<=\()[45]\d\d, b['"][^'"]*['"]""")

log = logging.getLogger(__name__)


def notify(title: str, body: str, project_ids: Collection[int] = (), *, to_platform: bool = True) -> None:
    """A project's receivers get only what concerns no other project."""
    receivers = Q(project__in=project_ids if len(project_ids) == 1 else ()) | (Q(project=None) if to_platform else Q())
    masker = current_masker()
    title = _inert(masker.text(title)).replace("\n", " ")[:200]
    body = head_and_tail(_inert(masker.text(body)), 2000)
    Notification.objects.bulk_create(
        Notification(receiver=receiver, title=title, body=body)
        for receiver in Receiver.objects.filter(receivers, enable=True)
    )


def _inert(text: str) -> str:
    """Chat services read mentions, markup and links out of plain text too; a zero-width space breaks them."""
    return visible(text).replace("@", "@\u200b").replace("<", "<\u200b").replace("](", "]\u200b(")


def next_in_line() -> list[int]:
    """Each receiver's oldest message. No other is sent before it has been taken or given up."""
    waiting = Notification.objects.exclude(due_at=None)
    return list(waiting.values("receiver").annotate(first=Min("pk")).values_list("first", flat=True))


def send(notification: Notification, _cancelled: threading.Event) -> None:
    receiver = notification.receiver
    try:
        if receiver.enable:
            _deliver(receiver.url, notification.title, f"{readable(notification.create_time)}\n{notification.body}")
    except Failed as failure:
        attempts, now = notification.attempts + 1, timezone.now()
        log.warning("Receiver %r, attempt %d: %s", receiver.name, attempts, failure.message)
        given_up = attempts >= MIN_ATTEMPTS and now - notification.create_time > GIVE_UP_AFTER
        retry_at = None if given_up else now + timedelta(seconds=min(4**attempts, MAX_RETRY_SECONDS))
        retrying(notification.while_held().update, attempts=attempts, due_at=retry_at)
    else:
        retrying(notification.while_held().delete)


def send_test(url: str) -> None:
    _deliver(url, "Stardust MCP", "This is a test. Requests for approval and alarms will arrive here.")


def _deliver(url: str, title: str, body: str) -> None:
    import apprise

    service = apprise.Apprise(url)
    with service.notify(body, title, body_format=apprise.NotifyFormat.TEXT, log_level=logging.DEBUG) as result:
        if result:
            return
        reasons = []
        for entry in result.logs():
            if entry.level in ("WARNING", "ERROR"):
                reasons.append(entry.message)
            elif "Exception" in entry.message.partition(":")[0]:
                reasons += [f"({cause.strip()})" for cause in _CAUSE.findall(entry.message)[:1]]
    why = head_and_tail(visible(current_masker().text(" ".join(dict.fromkeys(reasons)))), 500)
    raise Failed(f"The service did not take the message. {why}".strip())
