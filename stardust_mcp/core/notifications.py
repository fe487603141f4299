"""Telling people. A message is stored at once and sent by the worker, so that no caller waits for a receiver."""

import logging
import threading
from collections.abc import Collection
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.core.text import head_and_tail, visible
from stardust_mcp.protocol.failures import Failed

MAX_ATTEMPTS = 6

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


def send(notification: Notification, _cancelled: threading.Event) -> None:
    if _deliver(notification.receiver, notification.title, notification.body):
        notification.while_held().delete()
        return
    attempts = notification.attempts + 1
    log.warning("Receiver %r did not take a notification (attempt %d).", notification.receiver.name, attempts)
    retry_at = timezone.now() + timedelta(seconds=4**attempts) if attempts < MAX_ATTEMPTS else None
    notification.while_held().update(attempts=attempts, due_at=retry_at)


def send_test(receiver: Receiver) -> None:
    if not _deliver(receiver, "Stardust MCP", "This is a test. Requests for approval and alarms will arrive here."):
        raise Failed(f"{receiver} did not take the message. The server's log has the service's answer.")


def _deliver(receiver: Receiver, title: str, body: str) -> bool:
    import apprise

    return bool(apprise.Apprise(receiver.url).notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT))
