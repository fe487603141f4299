"""Django's users and groups, in the theme and in the audit."""

from collections.abc import Iterable
from typing import Any

from allauth.socialaccount.models import SocialAccount
from django.contrib import admin
from django.contrib.auth import admin as plain
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest
from unfold import forms

from stardust_mcp.admin_ui import ui

admin.site.unregister([User, Group])


_LAST = "{} is the last superuser who can log in. Make another one first."


def _are_the_last_superusers(users: Iterable[User]) -> bool:
    able = User.objects.filter(is_superuser=True, is_staff=True, is_active=True)
    able = able.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).order_by("pk")
    with transaction.atomic():  # the lock lasts to the end of the caller's, so two cannot both leave at once
        ids = set(able.select_for_update(no_key=True).values_list("pk", flat=True))
    return bool(ids) and ids <= {user.pk for user in users}


class UserForm(forms.UserChangeForm):
    def clean(self) -> dict[str, Any] | None:
        stays = all(self.cleaned_data.get(name, True) for name in ("is_superuser", "is_staff", "is_active"))
        if not stays and _are_the_last_superusers([self.instance]):
            raise ValidationError(_LAST.format(self.instance))
        return super().clean()


@admin.register(User)
class UserAdmin(plain.UserAdmin[User], ui.ModelAdmin):
    icon, position = "person", 20
    compressed_fields = False  # the lists of permissions need the whole width
    form = UserForm
    add_form = forms.UserCreationForm
    change_password_form = forms.AdminPasswordChangeForm
    list_display = ("username", "email", "is_active", "is_superuser", "last_login")
    list_filter = ("is_active", "is_superuser", "groups")
    readonly_fields = ("last_login", "date_joined", "single_sign_on")
    add_fieldsets: Any = ((None, {"fields": ("username", "password1", "password2", "is_superuser", "groups")}),)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        fieldsets = super().get_fieldsets(request, obj)
        if obj and SocialAccount.objects.filter(user=obj).exists():
            return [(None, {"fields": ("username", "single_sign_on")}), *fieldsets[1:]]  # in place of the password
        return fieldsets

    @admin.display(description="Single sign-on")
    def single_sign_on(self, user: User) -> str:
        identities = ", ".join(f"{each.uid} at {each.provider}" for each in SocialAccount.objects.filter(user=user))
        return f"{identities}. Each login sets their groups and status anew. Untick Active to keep them out."

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        listed, counts, lacking, protected = super().get_deleted_objects(objs, request)
        if _are_the_last_superusers(objs):
            protected = [*protected, _LAST.format(" or ".join(str(user) for user in objs if user.is_superuser))]
        return listed, counts, lacking, protected

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_staff or not change  # so that the permissions of their groups count
        super().save_model(request, obj, form, change)


@admin.register(Group)
class GroupAdmin(plain.GroupAdmin, ui.ModelAdmin):
    icon, position = "group", 30
    compressed_fields = False
