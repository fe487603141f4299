"""OAuth with both lines of the official TypeScript SDK, and the conformance suite's authorization scenarios."""

import json
import subprocess
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
from django.utils import timezone
from oauth2_provider.models import AccessToken
from test_conformance import SUITE

from stardust_mcp.access.models import Token
from stardust_mcp.oauth.models import TokenPair
from tests.oauth.flow import allow_at
from tests.support import rows
from tests.support.programs import free_port


def start(*argv):
    return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("major", ["1", "2"])
def test_a_client_registers_consents_calls_and_refreshes(oauth_server, operator, major):
    rows.local_node("web-1")
    with start("node", Path(__file__).with_name("sign_in.mjs"), major, f"{oauth_server.url}/mcp/oauth") as client:
        print(allow_at(client.stdout.readline().strip(), operator), file=client.stdin, flush=True)
        assert "web-1" in client.stdout.readline()
        AccessToken.objects.update(expires=timezone.now() - timedelta(seconds=1))
        print(file=client.stdin, flush=True)
        assert "web-1" in client.communicate()[0]

    assert client.returncode == 0
    assert Token.objects.get().name.startswith("TypeScript for operator")
    assert TokenPair.objects.count() >= 2


def test_every_authorization_scenario_passes(oauth_server, operator, tmp_path):
    base, port = oauth_server.url, str(free_port())
    metadata = {"redirect_uris": [f"http://127.0.0.1:{port}/callback"], "token_endpoint_auth_method": "none"}
    client_id = httpx2.post(f"{base}/o/register", json=metadata, trust_env=False).json()["client_id"]
    options = ["--url", f"{base}/o", "--client-id", client_id, "--resource", f"{base}/mcp/oauth", "--port", port]

    with start(SUITE, "authorization", *options, "-o", tmp_path) as suite:
        for line in suite.stdout:
            if line.startswith(f"{base}/o/authorize?"):
                httpx2.get(allow_at(line.strip(), operator), trust_env=False)  # the suite's own listener

    checks = [check for path in tmp_path.glob("**/checks.json") for check in json.loads(path.read_text())]
    assert [check for check in checks if check["status"] != "SUCCESS"] == []
    assert {"authorization-server-metadata", "authorization-code-grant"} <= {check["id"] for check in checks}
    assert suite.returncode == 0
