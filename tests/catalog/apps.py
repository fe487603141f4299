"""A running app, as the API sees it."""

import json
import urllib.error
import urllib.request
from datetime import timedelta

from django.test import Client
from django.utils import timezone

from stardust_mcp.catalog import credentials
from stardust_mcp.catalog.models import Instance, ServiceProvider
from stardust_mcp.core.actor import SYSTEM


class Program:
    """Calls the API with a new secret of the app, through Django's whole stack."""

    def __init__(self, app, **options):
        self.app, self.secret = app, credentials.issue(SYSTEM, app, **options)
        self.http = Client(headers={"Authorization": f"Bearer {self.secret}"})

    def get(self, path, headers=None, **query):
        return self.http.get(f"/api/v1/{path}", query, headers=headers)

    def post(self, path, **body):
        return self.send(path, json.dumps(body))

    def send(self, path, body, content_type="application/json"):
        return self.http.generic("POST", f"/api/v1/{path}", body, content_type)

    def register(self, client="a", service_name="checkout-api", address="http://127.0.0.1:1", **facts):
        reply = self.post("services/register", client=client, service_name=service_name, address=address, **facts)
        assert reply.status_code == 200, reply.content
        return ServiceProvider.objects.get(pk=reply.json()["id"])

    def poll(self, client="a"):
        return self.post("commands/poll", client=client).json()["commands"]

    def call(self, server, path, body=None, headers=None):
        """Over a real socket: the status, the JSON and the headers."""
        sent = {"Authorization": f"Bearer {self.secret}", "Content-Type": "application/json", **(headers or {})}
        request = urllib.request.Request(f"{server.url}/api/v1/{path}", body and json.dumps(body).encode(), sent)
        try:
            reply = urllib.request.urlopen(request, timeout=90)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return reply.status, json.loads(reply.read() or "null"), reply.headers


def fall_silent():
    """As if nothing had been heard for longer than it takes to expire."""
    for model in (Instance, ServiceProvider):
        model.objects.exclude(expire_time=None).update(expire_time=timezone.now() - timedelta(seconds=1))
