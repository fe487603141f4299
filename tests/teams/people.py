"""People at the admin, through Django's whole stack but without a socket."""

from django.contrib.auth.models import Permission, User
from django.test import Client
from django.urls import reverse

from stardust_mcp.access.models import Membership


def url(model, page, *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=arguments)


class Person:
    """`Person("ann", (shop, "admin"), permissions=["view_node"])`, logged in. Permissions make them staff."""

    def __init__(self, name, *roles, permissions=(), **fields):
        self.user = User.objects.create(username=name, **{"is_staff": bool(permissions), **fields})
        self.user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
        for project, role in roles:
            self.join(project, role)
        self.client = Client()
        self.client.force_login(self.user, backend="django.contrib.auth.backends.ModelBackend")

    def join(self, project, role):
        Membership.objects.create(project=project, user=self.user, role=role)

    def become(self, role):
        self.user.memberships.update(role=role)

    def open(self, row, page="change"):
        return self.client.get(url(row, page, row.pk))

    def sees(self, row):
        return self.open(row).status_code == 200

    def press(self, row, button, **data):
        return self.client.post(url(row, button, row.pk), data)

    def edit(self, row, **changes):
        """Saves the row's page with these fields changed, and returns the form's errors."""
        return self._submit(url(row, "change", row.pk), changes)

    def add(self, model, **values):
        return self._submit(url(model, "add"), values)

    def _submit(self, address, changes):
        shown = self.client.get(address)
        assert shown.status_code == 200
        forms = [shown.context["adminform"].form]
        for inline in shown.context["inline_admin_formsets"]:
            forms += [inline.formset.management_form, *inline.formset.forms]
        data = {field.html_name: field.value() for form in forms for field in form} | changes
        sent = {name: getattr(value, "pk", value) for name, value in data.items() if value is not None}
        reply = self.client.post(address, {name: value for name, value in sent.items() if value is not False})
        return "" if reply.status_code == 302 else str(reply.context["errors"] if reply.status_code == 200 else reply)
