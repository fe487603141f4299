"""What a person does with a password and an authenticator app."""

import base64
import json
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.test import Client

from stardust_mcp.audit.models import Entry
from tests.support.server import ADMIN_PASSWORD

INDEX, ADD_APP, ASK = "/accounts/2fa/", "/accounts/2fa/app/add/", "/accounts/2fa/authenticate/"
CONFIRM_CODE = "/accounts/confirm/code/"


def code_of(secret, steps_ahead=0):
    return TOTP(base64.b32decode(secret), 6, SHA1(), 30).generate(time.time() + 30 * steps_ahead).decode()


def after_password(address="192.0.2.1", query=""):
    """The address is the test client's REMOTE_ADDR. It opens no socket."""
    client = Client(REMOTE_ADDR=address)
    client.reply = client.post(f"/admin/login/{query}", {"username": "admin", "password": ADMIN_PASSWORD})
    return client


def is_inside(client):
    return client.get("/admin/password_change/").status_code == 200


def audited(action):
    rows = Entry.objects.filter(action=action).order_by("pk")
    return [(row.outcome, json.loads(row.arguments)) for row in rows]


class App:
    """Enrolled through the pages. `client` stays logged in."""

    def __init__(self, client):
        self.client = client
        self.secret = client.get(ADD_APP).context["form"].secret
        self.first_code = code_of(self.secret)
        self.codes_page = client.post(ADD_APP, {"code": self.first_code}, follow=True)
        self.recovery_codes = self.codes_page.context["unused_codes"]

    def next_code(self):
        return code_of(self.secret, 1)
