import pytest
from django.conf import settings

from stardust_mcp.core import secret_keys
from stardust_mcp.core.models import RetiredKey


@pytest.fixture
def use_keys(db, own_spool, monkeypatch):
    """`use_keys(current, *old)` is a restart with those in the environment."""

    def use(current, *old, upcoming=""):
        patch.setattr(settings, "SECRET_KEY", current)
        patch.setattr(settings, "STARDUST_OLD_SECRET_KEYS", list(old))
        patch.setattr(settings, "STARDUST_NEXT_SECRET_KEY", upcoming)
        return secret_keys.reload().current

    with monkeypatch.context() as patch:
        use("first")
        yield use
    secret_keys.reload()
    RetiredKey.objects.all().delete()


@pytest.fixture
def rotate(run, use_keys):
    """All the steps for a key in the environment."""

    def all_steps(new="second"):
        use_keys(new, settings.SECRET_KEY)
        done = run("secret-key", "rotate")
        assert (done.code, "Done" in done.err) == (0, True), done.err
        return use_keys(new)

    return all_steps
