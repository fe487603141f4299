"""Enrolment in the admin. The browser asks about a few nodes at a time, so that a long run shows its progress."""

from collections import Counter
from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core import signing
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect, render

from stardust_mcp.admin_ui import ui
from stardust_mcp.admin_ui.bases import Outcome
from stardust_mcp.core.actor import Actor
from stardust_mcp.core.waiting import waiting_slot
from stardust_mcp.fleet import enrolment, ssh_key
from stardust_mcp.fleet.importing.formats import FORMATS, read_hosts
from stardust_mcp.fleet.importing.importer import import_hosts
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.remote.enrolment import HostKey

MAX_ROWS = 500  # Django takes 1,000 fields in a form
PINS_KEYS = "fleet.change_node"  # by its full name, so that no role stands in for it

_SHOWN_KEYS = "stardust_mcp.fleet.shown_keys"
_SHOWN_FOR = 3600  # seconds


class ImportForm(forms.Form):
    file = forms.FileField(help_text=f"Choose {FORMATS}.")
    project = forms.ModelChoiceField(
        Project.objects.order_by("name"), required=False, empty_label="default", help_text="Where new nodes go."
    )
    platform_key = forms.BooleanField(
        label="Use the platform's key", required=False, help_text="Ignores the identity files that the file names."
    )
    dry_run = forms.BooleanField(label="Only show what would change", required=False)


class EnrolmentPages(ui.ModelAdmin):
    @ui.page("Import", permission="add", route="import")
    def import_file(self, request: HttpRequest) -> Outcome:
        if not self.holds(request, "change"):  # it also updates the nodes that exist
            raise PermissionDenied
        form = ImportForm(request.POST or None, request.FILES or None)
        return self.form_page(request, form, partial(self._import, request, form), "Import nodes", submit="Import")

    @ui.page("Pin new host keys", permission=PINS_KEYS)
    def trust_new(self, request: HttpRequest) -> HttpResponseBase:
        return self.trust_selected(request, _unpinned())

    @ui.page("Test all", permission="change")
    def test_all(self, request: HttpRequest) -> HttpResponseBase:
        return self.test_selected(request, Node.objects.filter(enable=True))

    @ui.page("Platform's key")
    def public_key(self, request: HttpRequest) -> HttpResponseBase:
        return self.render(request, "fleet/public_key.html", "The platform's SSH key", key=ssh_key.public_key())

    @ui.page("Pin host key", permission=PINS_KEYS, on_row=True, when=lambda node: node.kind == "ssh")
    def trust(self, request: HttpRequest, node: Node) -> HttpResponseBase:
        return self.trust_selected(request, Node.objects.filter(pk=node.pk))

    @ui.page("Test connection", permission="change", on_row=True)
    def test(self, request: HttpRequest, node: Node) -> HttpResponseBase:
        return self.test_selected(request, Node.objects.filter(pk=node.pk))

    @admin.action(description="Show and pin host keys", permissions=["pin"])
    def trust_selected(self, request: HttpRequest, nodes: QuerySet[Node]) -> HttpResponseBase:
        return self._checklist(request, nodes.filter(kind="ssh"), "fleet/trust.html", "Pin host keys", "scan")

    @admin.action(description="Test connections", permissions=["change"])
    def test_selected(self, request: HttpRequest, nodes: QuerySet[Node]) -> HttpResponseBase:
        nodes = nodes.filter(pk__in=self.permitted(request, "change"))
        return self._checklist(request, nodes, "fleet/checklist.html", "Test connections", "connect")

    def has_pin_permission(self, request: HttpRequest) -> bool:
        return self.holds(request, PINS_KEYS)

    @ui.button("", permission=PINS_KEYS)
    def scan(self, request: HttpRequest, node: Node) -> HttpResponseBase:
        try:
            with waiting_slot(f"user-{request.user.pk}"):
                (found,) = enrolment.scan([node])
        except Failure as failure:
            found = enrolment.Scan(node, None, failure.message)
        # Signed, so that what gets pinned is what was shown, for the node as it then was.
        shown = found.key and signing.dumps([_identity(node), found.key.line], salt=_SHOWN_KEYS)
        context = {"scan": found, "shown": shown, "old": enrolment.pinned_keys(node)}
        return render(request, "fleet/scanned.html", context)

    @ui.button("")
    def connect(self, request: HttpRequest, node: Node) -> HttpResponseBase:
        try:
            with waiting_slot(f"user-{request.user.pk}"):
                ((_, verdict),) = enrolment.check([node])
            stage, message = verdict.failed_stage, verdict.message
        except Failure as failure:
            return render(request, "fleet/tested.html", {"stage": failure.kind, "message": failure.message})
        return render(request, "fleet/tested.html", {"stage": stage, "message": message})

    @ui.button("", permission=PINS_KEYS, on_row=False)
    def pin(self, request: HttpRequest) -> Outcome:
        with transaction.atomic():
            pinned = [_pin(Actor.of_request(request), shown) for shown in set(request.POST.getlist("shown"))]
        if not pinned:
            raise Failed("No key was ticked, so nothing was pinned.")
        message = f"Pinned {len(pinned)} host key{'s' * (len(pinned) > 1)}."
        if not _unpinned().filter(jump__in=pinned).exists():
            return message
        messages.success(request, f"{message} The nodes behind those bastions can now be scanned.")
        return redirect(self.url("trust_new"))

    def _import(self, request: HttpRequest, form: ImportForm) -> HttpResponseBase:
        options = dict(form.cleaned_data)
        with waiting_slot(f"user-{request.user.pk}"):
            hosts = read_hosts(options.pop("file"), uploaded=True)
        outcomes = import_hosts(Actor.of_request(request), hosts, **options)
        return self.render(
            request,
            "fleet/imported.html",
            "What an import would do" if options["dry_run"] else "Imported nodes",
            outcomes=sorted(outcomes, key=lambda each: each.change != "skipped"),
            counts=Counter(each.change for each in outcomes).most_common(),
            dry_run=options["dry_run"],
        )

    def _checklist(
        self, request: HttpRequest, nodes: QuerySet[Node], template: str, title: str, step: str
    ) -> HttpResponseBase:
        rows = [(node, self.url(step, node.pk)) for node in nodes.order_by("name")[:MAX_ROWS]]
        return self.render(request, template, title, rows=rows, left_out=nodes.count() - len(rows))


def _unpinned() -> QuerySet[Node]:
    return Node.objects.filter(kind="ssh", enable=True, host_key="")


def _identity(node: Node) -> list[Any]:
    return [node.pk, node.address, node.jump_id, node.host_key]


def _pin(actor: Actor, shown: str) -> Node:
    try:
        identity, line = signing.loads(shown, salt=_SHOWN_KEYS, max_age=_SHOWN_FOR)
    except signing.BadSignature:
        raise Failed("These keys were shown more than an hour ago. Nothing was pinned; scan again.") from None
    node = Node.objects.filter(pk=identity[0]).first()
    if node is None or _identity(node) != identity:
        raise Failed(f"{node or 'A node'} was changed after its key was shown. Nothing was pinned; scan again.")
    enrolment.pin(actor, node, HostKey(line))
    return node
