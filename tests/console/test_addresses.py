"""The address in links, and what is served without TLS."""

import http.client

import pytest

from stardust_mcp.core.addresses import public_url
from tests.monitor.spans import Sender
from tests.support import rows
from tests.support.server import Server


@pytest.mark.slow
def test_links_made_outside_a_request_lead_to_where_serve_listens(db):
    with Server("--no-worker") as server:
        assert public_url() == server.url  # this process stands for a worker that is started apart


@pytest.mark.slow
def test_with_an_https_address_only_the_admin_is_redirected(db):
    headers = {"Authorization": f"Bearer {Sender(rows.app()).secret}", "Content-Type": "application/json"}

    with Server("--no-worker", STARDUST_URL="https://stardust.example") as server:

        def status(method, path):
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
            connection.request(method, path, '{"alerts": []}' if method == "POST" else None, headers)
            with connection.getresponse() as reply:
                connection.close()
                return reply.status

        assert status("POST", "/v1/traces") == status("POST", "/api/v1/alerts/alertmanager") == 200
        assert status("GET", "/api/v1/gateway/traefik") == 401
        assert status("GET", "/admin/") == 301
