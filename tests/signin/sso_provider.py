"""A stand-in for an OpenID provider, whose answers a test can spoil. .ci/clients has a real one."""

import json
import time
from urllib.parse import parse_qs, urlsplit

import jwt

from tests.support.listener import Listener

DISCOVERY = "/.well-known/openid-configuration"


class StandInProvider(Listener):
    def __init__(self):
        super().__init__(self._answer)
        self.reset()

    def reset(self):
        paths = {"authorization_endpoint": "/auth", "token_endpoint": "/token", "userinfo_endpoint": "/me"}
        self.document = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.document |= {name: self.url + path for name, path in paths.items()}
        self.answers = {}  # by path, in place of the right one

    def sign_in(self, client, subject="s-1", *, id_token=None, next_url="", **userinfo):
        """The answer to the last step that was reached."""
        self._id_token = {"sub": subject, "iss": self.document["issuer"], "aud": "stardust", "exp": time.time() + 300}
        self._id_token |= id_token or {}
        self._userinfo = {"sub": subject, "preferred_username": "ada"} | userinfo
        started = client.post("/accounts/sso/login/", {"next": next_url})
        if started.status_code != 302:
            return started
        self.asked = {name: value for name, [value] in parse_qs(urlsplit(started.url).query).items()}
        return client.get("/accounts/sso/callback/", {"state": self.asked["state"], "code": "a-code"})

    def _answer(self, heard):
        if heard.path in self.answers:
            answer = self.answers[heard.path]
            return answer() if callable(answer) else answer
        if heard.path == "/token":
            self.id_token = jwt.encode(self._id_token, "k" * 32)
            return json.dumps({"access_token": "the-access-token", "id_token": self.id_token})
        return json.dumps(self.document if heard.path == DISCOVERY else self._userinfo)
