"""Clients whose id is the URL of a metadata document, served here over TLS on loopback."""

import json
import threading
from types import SimpleNamespace

import pytest
from django.core.cache import cache
from django.test import Client
from oauth2_provider import cimd

from stardust_mcp.oauth import config
from tests.oauth.flow import CALLBACK, OAuthClient
from tests.oauth.shapes import SHAPES, metadata_of
from tests.support.tls import Authority


@pytest.fixture
def site(oauth_on, tmp_path, monkeypatch):
    site = SimpleNamespace(document={"redirect_uris": [CALLBACK]}, asked=[])

    def answer(heard):
        site.asked.append(heard.path)
        return json.dumps({"client_id": site.url + heard.path} | site.document)

    authority = Authority(tmp_path)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority.bundle))
    cache.clear()  # the toolkit remembers a failure there
    with authority.server(answer, content_type="application/json") as listener:
        site.url = listener.url
        yield site


@pytest.fixture
def public_site(site, monkeypatch):
    """The same site, taken for one on a public address."""
    monkeypatch.setattr(cimd, "_resolve_and_validate", lambda host, port: ["127.0.0.1"])
    return site


@pytest.mark.slow
def test_well_known_clients_connect_without_registering(public_site, operator):
    for number, (name, (redirect_uri, _)) in enumerate(SHAPES.items()):
        public_site.document = metadata_of(name)
        client = OAuthClient(f"{public_site.url}/{number}.json", redirect_uri)

        assert "as published by localhost" in operator.client.get(client.url()).text
        assert client.connect(operator).call().status_code == client.refresh().status_code == 200
    assert len(public_site.asked) == len(SHAPES)


def test_nothing_is_fetched_from_a_private_address(site, operator, caplog):
    page = operator.client.get(OAuthClient(f"{site.url}/client.json").url())

    assert (page.status_code, site.asked) == (400, [])
    assert "metadata document could not be fetched" in page.text
    assert "non-public address" in caplog.text


@pytest.mark.slow
def test_nothing_is_fetched_for_a_stranger_without_https_or_offline(public_site, operator, settings):
    client = OAuthClient(f"{public_site.url}/client.json")

    assert Client().get(client.url()).status_code == 302
    assert client.exchange("code").json()["error"] == "invalid_client"
    assert operator.client.get(client.url(client_id=client.id.replace("https", "http"))).status_code == 400
    settings.OAUTH2_PROVIDER = config.toolkit_settings("", [], fetches_documents=False)
    assert operator.client.get(client.url()).status_code == 400
    metadata = Client().get("/.well-known/oauth-authorization-server/o").json()
    assert (metadata["client_id_metadata_document_supported"], public_site.asked) == (False, [])


@pytest.mark.slow
def test_a_document_that_is_not_valid_is_refused(public_site, operator, caplog):
    usual = public_site.document
    for name, changes, cause in [
        ("large", {"padding": "x" * 20_000}, "maximum allowed size"),
        ("borrowed", {"client_id": "https://other.example/client.json"}, "does not match"),
        ("clear", {"redirect_uris": ["http://agent.example/"]}, "redirect_uris must have"),
        ("signing", {"token_endpoint_auth_method": "private_key_jwt"}, "must be public"),
    ]:
        public_site.document = usual | changes
        assert operator.client.get(OAuthClient(f"{public_site.url}/{name}").url()).status_code == 400
        assert cause in caplog.text


@pytest.mark.slow
def test_a_fetch_is_given_up_wherever_it_hangs(site, operator, settings, monkeypatch, caplog):
    settings.OAUTH2_PROVIDER = settings.OAUTH2_PROVIDER | {"CIMD_FETCH_TIMEOUT_SECONDS": 0.05}
    answered = threading.Event()
    monkeypatch.setattr(cimd, "_resolve_and_validate", lambda host, port: answered.wait() and [])

    page = operator.client.get(OAuthClient(f"{site.url}/client.json").url())
    answered.set()

    assert (page.status_code, "did not arrive" in caplog.text) == (400, True)
