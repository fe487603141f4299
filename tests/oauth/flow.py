"""A client's side of OAuth, step by step. Redirects are read, never followed."""

import base64
import hashlib
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
from django.test import Client

from stardust_mcp.access.models import Token
from stardust_mcp.fleet.models import Project

CALLBACK = "http://localhost:4000/callback"
RESOURCE = "http://testserver/mcp/oauth"


def register(http=None, **metadata):
    usual = {"client_name": "Editor", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
    return (http or Client()).post("/o/register", _given(usual | metadata), content_type="application/json")


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def choices(**changes):
    """The consent form, filled in."""
    usual = {"projects": [Project.by_name("shop").pk], "level": 1, "approval": "", "lifetime": "30d", "allow": ""}
    return _given(usual | changes)


def allow_at(url, person, **chosen):
    """Passes the consent page of a real server, and returns the URL that it leads to."""
    cookies = {"sessionid": person.client.cookies["sessionid"].value}
    with httpx2.Client(cookies=cookies, timeout=60, trust_env=False) as browser:
        page = browser.get(url, follow_redirects=True)
        assert page.status_code == 200, page.text
        reply = browser.post(page.url, data=choices(csrfmiddlewaretoken=browser.cookies["csrftoken"], **chosen))
    return reply.headers["Location"]


def _given(values):
    return {name: value for name, value in values.items() if value is not None}


class OAuthClient:
    """Registers, unless it has an id. A parameter that is given as None is left out."""

    def __init__(self, client_id=None, redirect_uri=CALLBACK, **metadata):
        self.http, self.redirect_uri, self.verifier = Client(), redirect_uri, secrets.token_urlsafe(32)
        self.registration = {"client_id": client_id}
        if not client_id:
            reply = register(self.http, **metadata)
            assert reply.status_code == 201, reply.text
            self.registration = reply.json()
        self.id = self.registration["client_id"]

    @property
    def token(self):
        return Token.objects.filter(consent__application__client_id=self.id).latest("pk")

    def url(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).rstrip(b"=")
        usual = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": self.redirect_uri,
            "state": "a b&c",
            "code_challenge": challenge,
            "code_challenge_method": "S256",
        }
        return f"/o/authorize?{urlencode(_given(usual | changes))}"

    def code_from(self, person, **chosen):
        reply = person.client.post(self.url(), choices(**chosen))
        assert reply.status_code == 302, reply.text
        assert reply["Location"].startswith(self.redirect_uri)
        return query_of(reply["Location"])["code"]

    def post(self, path, headers=None, **fields):
        own = {"client_id": self.id, "client_secret": self.registration.get("client_secret")}
        body = urlencode(_given(own | fields))
        return self.http.post(path, body, content_type="application/x-www-form-urlencoded", headers=headers)

    def exchange_fields(self, code):
        fields = {"code": code, "code_verifier": self.verifier, "redirect_uri": self.redirect_uri}
        return {"grant_type": "authorization_code", "client_id": self.id, **fields}

    def exchange(self, code, /, **changes):
        return self.post("/o/token", **self.exchange_fields(code) | changes)

    def connect(self, person, **chosen):
        reply = self.exchange(self.code_from(person, **chosen))
        assert reply.status_code == 200, reply.text
        self.access_token, self.refresh_token = reply.json()["access_token"], reply.json()["refresh_token"]
        return self

    def refresh(self, **changes):
        return self.post("/o/token", **{"grant_type": "refresh_token", "refresh_token": self.refresh_token} | changes)

    def call(self, action="node_search", /, *, bearer=None, path="/mcp/oauth", headers=None, **params):
        """By default, it searches for the nodes with a hyphen in their names."""
        call = {"name": "invoke_action", "arguments": {"action_name": action, "params": params or {"keyword": "-"}}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        own = {"Authorization": f"Bearer {bearer or self.access_token}", "MCP-Protocol-Version": "2025-11-25"}
        return self.http.post(path, body, content_type="application/json", headers=own | (headers or {}))
