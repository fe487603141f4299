"""Two teams on one server, and a member's way through its admin."""

import re
from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from axes.models import AccessAttempt, AccessLog
from django.apps import apps
from django.contrib.auth.models import Group, User
from django.contrib.messages import get_messages
from django.contrib.sessions.models import Session
from django.test import Client

from stardust_mcp.access.models import Membership, Token
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.fleet import ssh_key
from stardust_mcp.fleet.models import Node
from tests.admin.pages import Page
from tests.support import rows
from tests.support.agent import Agent
from tests.support.tables import Snapshot, start_ids_afresh
from tests.support.world import MARK, World

ROLES = ("viewer", "operator", "approver", "admin")
OWN_MARK = "okapi"

_CSRF_OR_SECRET = r"\b[A-Za-z0-9]{64}\b|\bsd[a-z]+_\w+"
_TIME = r"\d+\s(?:second|minute)s?|\d+ s\b|\d\d:\d\d(?::[\d.]+)?"
_VARYING = re.compile(f"{_CSRF_OR_SECRET}|{_TIME}")


def client_of(user):
    client = Client()
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    return client


class Team:
    """A project with a row of every kind, each with `mark` in its name."""

    def __init__(self, mark, sshd, receiver_url):
        before = Snapshot()
        self.project = project = rows.project(f"{mark}-project")
        agent = Agent(project, level="shell", name=f"{mark}-token")
        self.world = World(agent, mark)
        self.users = {role: User.objects.create(username=f"{mark}-{role}") for role in ROLES}
        for role, user in self.users.items():
            Membership.objects.create(project=project, user=user, role=role)
        Membership.objects.create(project=project, group=Group.objects.create(name=f"{mark}-group"), role="viewer")
        Agent(self.world[Node], level="operate", name=f"{mark}-owned-token", owner=self.users["operator"])
        receiver = Receiver.objects.create(name=f"{mark}-receiver", url=receiver_url, project=project)
        self.protected = rows.ssh_node(sshd, f"{mark}-protected", project=project, approval=Level.OPERATE, host_key="")

        agent.invoke("node_search", keyword=mark)
        agent.invoke("deploy_compile", deploy_id=f"{mark}-deploy", timeout=0)
        held = agent.refusal("node_send_command", node_id=self.protected.pk, command=f"echo {mark}")
        assert held.kind == "approval_required"
        admin, url = client_of(self.users["admin"]), f"/admin/core/receiver/{receiver.pk}/change/"
        (form,) = (each for each in Page(url, admin.get(url).text).forms if "name" in each.data)
        assert admin.post(url, form.data | {"name": f"{mark}-pager"}).status_code == 302
        self.rows = before.changes()


class Teams:
    """`ours`, and `theirs`, whose rows have MARK in their names, as have those of the platform.

    Their first row of every table has the id `their_id`, so one number names a row of theirs in any field.
    """

    def __init__(self, sshd, receiver_url):
        platform = Agent.with_everything(name="platform-token")
        ssh_key.public_key()  # or the first page that shows it would make it
        superuser = User.objects.create(username="root", is_superuser=True, is_staff=True)
        outsider = User.objects.create(username="outsider", is_staff=True)
        self.ours = Team(OWN_MARK, sshd, receiver_url)
        before = Snapshot()
        people = self.ours.users | {"superuser": superuser, "outsider": outsider}
        self._cookies = {role: client_of(user).cookies for role, user in people.items()}
        logins = {(model, pk) for model, pk in before.changes() if model is not User}
        self.their_id = start_ids_afresh()
        self.missing_id = self.their_id - 500
        self.theirs = Team(MARK, sshd, receiver_url)

        Receiver.objects.create(name=f"{MARK}-platform-receiver", url=receiver_url)
        AccessAttempt.objects.create(ip_address="192.0.2.1", username=MARK, failures_since_start=1)
        both = [self.ours.protected, self.theirs.protected]
        before = Snapshot()
        of_both = Agent(self.ours.protected, name="token-of-both")
        about_ours = {(model, pk) for model, pk in before.changes() if model is Entry}
        of_both.grant(self.theirs.protected)
        held = platform.refusal("node_run_many", node_ids=[node.pk for node in both], command="true")
        assert held.kind == "approval_required"
        assert Token.objects.filter(pk=self.their_id, name__contains=MARK).exists()
        self.start = Snapshot()
        stored = {(model, pk) for model, ids in self.start.rows.items() for pk in ids}
        self.foreign_rows = stored - self.ours.rows - about_ours - logins

    def visitor(self, role, *, keeps_audit=False):
        return Visitor(self, self._cookies[role], keeps_audit)


def last_ids(stored_rows, count):
    """By model. A proxy gets all of its table's, since it may stand for only some of them."""
    ids = defaultdict(list)
    for model, pk in stored_rows:
        ids[model].append(pk)
    return {
        model: sorted(ids[model._meta.concrete_model])[0 if model._meta.proxy else -count :]
        for model in apps.get_models()
    }


@dataclass
class Answer:
    url: str
    status: int
    location: str
    messages: list
    body: str
    is_html: bool
    changed: set  # rows, apart from those of the login and new ones of the audit
    trespasses: list  # of those, the ones that are not our team's or that refer to one that is not

    @property
    def text(self):
        return "\n".join([str(self.status), self.location, *self.messages, self.body])

    @cached_property
    def page(self):
        return Page(self.url, self.body if self.is_html else "")

    def without(self, *values):
        """The text, less what was asked for and what differs from one request to the next."""
        return _VARYING.sub("…", re.sub("|".join(re.escape(str(value)) for value in values), "…", self.text))


class Visitor:
    """Each request meets the same database: what it changed is noted, and undone."""

    def __init__(self, teams, cookies, keeps_audit):
        self._teams, self._cookies, self._keeps_audit = teams, cookies, keeps_audit
        self._client, self._start = Client(), teams.start

    def get(self, url, data=None):
        return self.send("get", url, data)

    def send(self, method, url, data=None):
        self._client.cookies = deepcopy(self._cookies)
        reply = getattr(self._client, method)(url, data)
        body = reply.getvalue().decode(errors="replace")
        messages = [str(each) for each in get_messages(reply.wsgi_request)] if reply.status_code == 302 else []
        # What a GET that showed no page did is noticed with the next request.
        changes = set() if method == "get" and reply.status_code != 200 else self._start.changes()
        recorded = {(model, pk) for model, pk in changes if model is Entry and pk not in self._start.rows[Entry]}
        changed = {(model, pk) for model, pk in changes - recorded if model not in (Session, AccessLog)}
        trespasses = [f"{model._meta.label} {pk}" for model, pk in changed if self._trespasses(model, pk)]
        if changes - recorded or len(recorded) > 20:
            self._start.undo(changes - recorded if self._keeps_audit else changes)
        is_html = "html" in reply.get("Content-Type", "")
        return Answer(url, reply.status_code, reply.get("Location", ""), messages, body, is_html, changed, trespasses)

    def _trespasses(self, model, pk):
        foreign = self._teams.foreign_rows
        if (model, pk) in foreign:
            return True
        if not (row := model._base_manager.filter(pk=pk).first()):
            return False
        if model is Notification and row.receiver.project is None:
            return False  # the platform's receivers hear of every project
        keys = [field for field in model._meta.concrete_fields if field.is_relation]
        parents = {(key.related_model._meta.concrete_model, getattr(row, key.attname)) for key in keys}
        return MARK in str(row) or any(
            parent in foreign for parent in parents if parent[0]._meta.app_label != "contenttypes"
        )
