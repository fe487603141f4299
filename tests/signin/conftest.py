import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher

from tests.support.server import ADMIN_PASSWORD


@pytest.fixture
def user(admin_user, settings):
    """For a real server, which knows no quick hash. A hash that it replaced would end the user's sessions."""
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    admin_user.password = PBKDF2PasswordHasher().encode(ADMIN_PASSWORD, PBKDF2PasswordHasher().salt())
    admin_user.save()
    return admin_user
