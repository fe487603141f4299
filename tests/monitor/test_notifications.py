"""Sending messages: their order, their retries, and mail through a real SMTP server."""

import email
import email.policy
import json
import threading
from datetime import timedelta

import pytest
from aiosmtpd.controller import Controller
from django.utils import timezone

from stardust_mcp.core import notifications
from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.worker.tasks import send_notifications
from tests.support import rows
from tests.support.listener import Listener
from tests.support.programs import free_port


class InThisThread:
    def take(self, due, work, limit):
        for row in due:
            work(row, threading.Event())


def send(rounds=3, *, retries_due=False):
    for _ in range(rounds):
        if retries_due:
            Notification.objects.exclude(due_at=None).update(due_at=timezone.now())
        send_notifications(InThisThread())


class Chat:
    """Refuses the titles in `refused`."""

    def __init__(self):
        self.refused, self.taken = set(), {}

    def __call__(self, heard):
        message = json.loads(heard.body)
        if message["title"] in self.refused:
            return 503
        self.taken[message["title"]] = message["message"]
        return 200


@pytest.fixture
def chat(db):
    with Listener(service := Chat()) as listener:
        Receiver.objects.create(name="on-call", url=f"json://127.0.0.1:{listener.port}")
        yield service


def fail_once(chat, title):
    chat.refused.add(title)
    notifications.notify(title, "body")
    send(1)
    chat.refused.clear()
    Notification.objects.update(due_at=timezone.now() + timedelta(hours=1))


def test_no_message_overtakes_one_that_waits_for_a_retry_and_each_has_its_time(chat):
    fail_once(chat, "Alarm")
    raised = timezone.now() - timedelta(minutes=3)
    Notification.objects.update(create_time=raised)
    notifications.notify("Recovered", "body")

    send()
    send(retries_due=True)

    assert list(chat.taken) == ["Alarm", "Recovered"]
    assert chat.taken["Alarm"] == f"{raised:%Y-%m-%d %H:%M:%S} UTC\nbody"


def test_a_message_that_is_never_taken_holds_up_the_next_for_a_while_only(chat):
    chat.refused.add("first")
    notifications.notify("first", "body")
    notifications.notify("second", "body")
    send(8, retries_due=True)
    assert not chat.taken
    assert Notification.objects.get(title="first").due_at <= timezone.now() + timedelta(minutes=1)

    Notification.objects.update(create_time=timezone.now() - timedelta(minutes=31))
    send(retries_due=True)

    assert list(chat.taken) == ["second"]
    assert Notification.objects.values_list("title", "due_at").get() == ("first", None)


@pytest.mark.parametrize("edit", ["switched off", "off and on again", "moved to a project"])
def test_what_waits_for_a_receiver_is_dropped_when_it_is_no_longer_to_hear_it(chat, edit):
    fail_once(chat, "Alarm")
    receiver = Receiver.objects.get()
    if edit == "switched off":
        Receiver.objects.update(enable=False)
    elif edit == "off and on again":
        for receiver.enable in (False, True):
            receiver.save()
    else:
        receiver.project = rows.project()
        receiver.save()

    send(retries_due=True)

    assert (chat.taken, Notification.objects.count()) == ({}, 0)


class Mailbox(list):
    async def handle_RCPT(self, server, session, envelope, address, options):
        envelope.rcpt_tos.append(address)
        return "250 OK" if address == "on-call@shop.example" else "550 No such mailbox"

    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def smtp(db):
    server = Controller(Mailbox(), "127.0.0.1", free_port(), server_hostname="localhost", ready_timeout=60)
    server.start()
    yield server
    server.stop()


def mail_receiver(smtp, to):
    url = f"mailto://127.0.0.1:{smtp.port}?from=stardust@shop.example&to={to}"
    return Receiver.objects.create(name="mail", url=url)


def test_mail_arrives_with_its_text_as_text(smtp):
    mail_receiver(smtp, "on-call@shop.example")
    notifications.notify("Alarm: café\nBcc: x", "Disk <b>/</b> is full\n.\nhttp://127.0.0.1/admin/")

    send()

    (mail,) = smtp.handler
    assert (mail["Subject"], mail["To"], mail["Bcc"]) == ("Alarm: café Bcc: x", "on-call@shop.example", None)
    text = mail.get_body(["plain", "html"]).get_content()
    assert ("<b>" in text, text.strip().endswith("http://127.0.0.1/admin/")) == (False, True)


def test_a_refused_test_mail_gives_the_servers_reason(smtp):
    with pytest.raises(Failed, match="No such mailbox"):
        notifications.send_test(mail_receiver(smtp, "nobody@shop.example").url)
