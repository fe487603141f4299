"""Django's users and groups, in the theme and in the audit."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as plain
from django.contrib.auth.models import Group, User
from django.http import HttpRequest
from unfold import forms

from stardust_mcp.admin_ui import ui

admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(plain.UserAdmin[User], ui.ModelAdmin):
    icon, position = "person", 20
    compressed_fields = False  # the lists of permissions need the whole width
    form = forms.UserChangeForm
    add_form = forms.UserCreationForm
    change_password_form = forms.AdminPasswordChangeForm
    list_display = ("username", "email", "is_active", "is_superuser", "last_login")
    list_filter = ("is_active", "is_superuser", "groups")
    readonly_fields = ("last_login", "date_joined")
    add_fieldsets: Any = ((None, {"fields": ("username", "password1", "password2", "is_superuser", "groups")}),)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_staff or not change  # so that the permissions of their groups count
        super().save_model(request, obj, form, change)


@admin.register(Group)
class GroupAdmin(plain.GroupAdmin, ui.ModelAdmin):
    icon, position = "group", 30
    compressed_fields = False
