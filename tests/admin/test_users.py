import pytest
from django.contrib.auth.models import User

from tests.admin.pages import open_form

LIST = "/admin/auth/user/"


def untick(name):
    def step(client, user):
        url = f"{LIST}{user.pk}/change/"
        return client.post(url, {key: value for key, value in open_form(client, url).items() if key != name})

    return step


def delete(client, user):
    return client.post(f"{LIST}{user.pk}/delete/", {"post": "yes"})


def delete_selected(client, user):
    return client.post(LIST, {"action": "delete_selected", "_selected_action": user.pk, "post": "yes"})


@pytest.mark.parametrize(
    "step",
    [untick("is_superuser"), untick("is_staff"), untick("is_active"), delete, delete_selected],
)
def test_the_last_superuser_who_can_log_in_stays_one(admin_client, admin_user, step):
    able = User.objects.filter(is_superuser=True, is_staff=True, is_active=True)
    other = User.objects.create_superuser("other", password="another password", is_active=False)

    assert "the last superuser" in step(admin_client, admin_user).text
    assert list(able.all()) == [admin_user]

    User.objects.update(is_active=True)
    assert step(admin_client, admin_user).status_code == 302
    assert list(able.all()) == [other]
