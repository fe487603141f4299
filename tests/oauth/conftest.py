import importlib

import pytest
from django.urls import clear_url_caches

from stardust_mcp import urls
from stardust_mcp.access.models import Switches
from tests.oauth.flow import OAuthClient
from tests.support import rows
from tests.support.server import Server
from tests.teams.people import Person


@pytest.fixture
def switch_oauth(db, settings):
    """As a restart with the setting does. It holds for test clients that have sent nothing yet."""

    def switch(is_on):
        settings.STARDUST_OAUTH = is_on
        importlib.reload(urls)
        clear_url_caches()

    yield switch
    switch(False)


@pytest.fixture
def oauth_on(switch_oauth):
    switch_oauth(True)


@pytest.fixture
def shop(db):
    Switches.objects.create(pk=1, enable_mcp=True)
    return rows.project("shop")


@pytest.fixture
def operator(shop):
    return Person("operator", (shop, "operator"))


@pytest.fixture
def registered(oauth_on, shop):
    return OAuthClient()


@pytest.fixture
def connected(registered, operator):
    return registered.connect(operator)


@pytest.fixture(scope="module")
def _oauth_server(django_db_setup):
    with Server("--no-worker", STARDUST_OAUTH=1) as started:
        yield started


@pytest.fixture
def oauth_server(_oauth_server, db):
    yield _oauth_server
    _oauth_server.settle()
