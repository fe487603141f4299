import pytest

from stardust_mcp.releases.models import DeploySet
from tests.admin.pages import form_in, open_form
from tests.support import rows

STORED, TYPED = (f"https://ci:{token}@git.example.com/shop.git" for token in ("stored-t0ken", "typed-t0ken"))


@pytest.fixture
def url(db):
    fields = {"repository": STORED, "start_command": "./run", "directory": "/srv/shop"}
    return f"/admin/releases/deployset/{DeploySet.objects.create(name='web', app=rows.app(), **fields).pk}/change/"


def test_the_token_is_masked_and_survives_a_save(admin_client, url):
    assert "t0ken" not in admin_client.get(url).text

    assert admin_client.post(url, open_form(admin_client, url) | {"remark": "edited"}).status_code == 302
    assert DeploySet.objects.get().repository == STORED


def test_the_token_does_not_follow_an_edited_url(admin_client, url):
    form = open_form(admin_client, url)

    refused = admin_client.post(url, form | {"repository": "https://ci:[MASKED]@other.example.com/shop.git"})

    assert ("in place of [MASKED]" in refused.text, DeploySet.objects.get().repository) == (True, STORED)


def test_a_typed_token_is_not_sent_back_and_must_be_typed_again(admin_client, url):
    refused = admin_client.post(url, open_form(admin_client, url) | {"repository": TYPED, "port": "x"})
    corrected = form_in(refused, url) | {"port": ""}

    assert "t0ken" not in refused.text
    assert admin_client.post(url, corrected).status_code == 200
    admin_client.post(url, corrected | {"repository": TYPED})
    assert DeploySet.objects.get().repository == TYPED
