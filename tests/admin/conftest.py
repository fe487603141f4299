import pytest
from django.contrib.auth.models import Permission, User
from django.test import Client

from tests.admin.teams import Teams
from tests.support.listener import Listener


@pytest.fixture
def staff(db):
    """`staff("view_token")` is the client of a user with those permissions alone."""

    def log_in(*codenames):
        user = User.objects.create_user(f"staff-{User.objects.count()}", is_staff=True)
        permissions = Permission.objects.filter(codename__in=codenames)
        assert {each.codename for each in permissions} == set(codenames)
        user.user_permissions.set(permissions)
        client = Client()
        client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
        return client

    return log_in


@pytest.fixture
def teams(db, sshd):
    with Listener(lambda _heard: "") as receiver:
        yield Teams(sshd, f"json://127.0.0.1:{receiver.port}")
