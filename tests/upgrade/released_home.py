"""A home that the code of 0.1.0 itself made and left in mid-work, with its worker stopped."""

import hmac
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.load import post
from tests.support.machine import Machine
from tests.support.programs import eventually, require
from tests.support.server import ADMIN_PASSWORD, ROOT, Process, Server, environment

RELEASE = "16e58db"
WEBHOOK_SECRET = "a webhook's secret"
TASK_FILES = ("chore-ran", "duty-ran")

_ADD_USERS = f"""
from django.contrib.auth.models import Permission, User
def add(name):
    return User.objects.create_user(name, password={ADMIN_PASSWORD!r}, is_staff=True)
def named(*codenames):
    return Permission.objects.filter(codename__in=codenames)
add("deployer").user_permissions.set(named("change_deployset", "view_job"))
add("on-call").groups.create(name="approvers").permissions.set(named("change_approval"))
"""
_SEAL_AND_SPOOL = """
from stardust_mcp.audit import chain, spool
from stardust_mcp.audit.record import Record
chain.seal()
spool.add(Record(actor_kind="token", actor_name="agent", action="spooled_call", resources="node:1", outcome="ok"))
print(chain.verify().head)
"""


class ReleasedMachine(Machine):
    """Runs the code in `checkout` in place of ours."""

    def __init__(self, checkout, home, **variables):
        super().__init__(home, **variables)
        self.checkout = checkout

    def attempt(self, *arguments):
        argv = [sys.executable, self.checkout / "manage.py", *map(str, arguments)]
        return subprocess.run(argv, env=environment(**self.variables), capture_output=True, text=True, check=False)

    def python(self, code):
        return self.run("shell", "--verbosity", "0", "--command", code)


@contextmanager
def logged_in(server, name):
    """An HTTP client with the person's session, whose posts pass the CSRF check."""
    with httpx2.Client(base_url=server.url, trust_env=False, timeout=120) as person:
        person.get("/admin/login/")
        form = {"username": name, "password": ADMIN_PASSWORD, "csrfmiddlewaretoken": person.cookies["csrftoken"]}
        assert person.post("/admin/login/?next=/admin/", data=form).status_code == 302
        person.headers["X-CSRFToken"] = person.cookies["csrftoken"]
        yield person


def greetings(server, tokens):
    """What the outside action answers in each of its cases."""

    def greet(token, **params):
        data = post(server, tokens[token], "outside_greet", node_id="open", **params)[1]
        return data["error"]["kind"] if "error" in data else data

    return {
        "plain": greet("reader"),
        "bad time": greet("reader", since="soon"),
        "with neighbours": greet("agent", with_neighbours=True),
        "escalated": greet("agent", loudly=True),
        "escalated too far": greet("reader", loudly=True),
        "escalated onto a protected node": greet("agent", loudly=True, with_neighbours=True),
    }


class ReleasedHome:
    def __init__(self, folder):
        self.folder = folder
        variables = {"STARDUST_EXTRA_APPS": "outside", "PYTHONPATH": Path(__file__).with_name("site")}
        self.machine = Machine(folder / "home", **variables)
        old = ReleasedMachine(check_out(folder / "release"), folder / "home", **variables)
        old.apply(**self._inventory())
        old.run("mcp", "enable")
        old.python(_ADD_USERS)
        self.tokens = {
            "agent": old.run("token", "issue", "agent", "--project", "shop", "--level", "shell"),
            "reader": old.run("token", "issue", "reader", "--node", "open"),
        }
        with Server("--no-worker", "--workers", "1", checkout=old.checkout, **old.variables) as server:
            with Process("worker", checkout=old.checkout, **old.variables):
                eventually(lambda: all((old.home / name).exists() for name in TASK_FILES))
                self.app_pid = self._start_app(server)
            for name in TASK_FILES:
                (old.home / name).unlink()
            self.greetings = greetings(server, self.tokens)
            self._leave_work(server)
        self.audit_head = old.python(_SEAL_AND_SPOOL)
        self.audit = old.audit()
        self.token_list = json.loads(old.run("token", "list", "--json"))

    def append(self, server, node, word, timeout):
        """The agent's call that adds a line to the file `word`."""
        command = f"echo ran >> {self.folder / word}"
        return post(server, self.tokens["agent"], "node_send_command", node_id=node, command=command, timeout=timeout)[
            1
        ]

    def times_run(self, word):
        file = self.folder / word
        return len(file.read_text().splitlines()) if file.exists() else 0

    def _inventory(self):
        repository, names = self.folder / "repository", ("by-token", "by-person", "by-push")
        repository.mkdir()
        (repository / "file").write_text("text")
        for arguments in ("init", "--initial-branch=main"), ("add", "file"), ("commit", "--message", "First"):
            _git(repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments)
        deploy = {"repository": str(repository), "build_node": "open", "start_command": "true"}
        return {
            "projects": [{"name": "shop"}],
            "nodes": [
                {"name": "open", "project": "shop", "kind": "local"},
                {"name": "protected", "project": "shop", "kind": "local", "approval": "operate"},
            ],
            "apps": [{"name": name, "project": "shop"} for name in (*names, "running")],
            "deploys": [
                *({"name": name, "build_command": f"echo ran >> {self.folder / name}", **deploy} for name in names),
                {
                    "name": "running",
                    "start_command": "sleep 3600",
                    "directory": str(self.folder / "app"),
                    "targets": ["open"],
                },
            ],
            "pipelines": [{"name": "main", "deploy": "by-push", "build_node": "protected", "secret": WEBHOOK_SECRET}],
        }

    def trigger(self, server):
        return post(server, self.tokens["agent"], "pipeline_trigger", pipeline_id="main", timeout=100)[1]

    def _start_app(self, server):
        (self.folder / "app").mkdir()
        started = post(server, self.tokens["agent"], "app_start", app_id="running", timeout=100)[1]
        assert started["status"] == "succeeded", started
        return int((self.folder / "app/app.pid").read_text())

    def _leave_work(self, server):
        self.approvals = {
            word: self.append(server, "protected", word, 5)["error"]["approval_id"] for word in ("pending", "approved")
        }
        with logged_in(server, "on-call") as person:
            assert person.post(f"/admin/access/approval/{self.approvals['approved']}/approve/").status_code == 302
        self.command_id = self.append(server, "open", "queued", 0)["command_id"]
        self.jobs = {
            "by-token": post(server, self.tokens["agent"], "deploy_compile", deploy_id="by-token", timeout=0)[1][
                "job_id"
            ]
        }
        with logged_in(server, "deployer") as person:
            job_page = person.post("/admin/releases/deployset/2/build/").headers["Location"]
            self.jobs["by-person"] = int(job_page.split("/")[-3])
        push = json.dumps({"ref": "refs/heads/main"}).encode()
        signature = {"X-Gitea-Signature": hmac.new(WEBHOOK_SECRET.encode(), push, "sha256").hexdigest()}
        run = httpx2.post(f"{server.url}/hooks/pipelines/1", content=push, headers=signature, trust_env=False).json()
        self.jobs["by-push"], self.approvals["by-push"] = run["run_id"], int(run["detail"].split("/")[-3])
        self.build_approval = self.trigger(server)["error"]["approval_id"]
        assert not any(map(self.times_run, (*self.approvals, *self.jobs, "queued")))


def _git(folder, *arguments):
    return subprocess.run([require("git"), *arguments], cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def check_out(folder):
    folder.mkdir()
    subprocess.run([require("tar"), "-x"], input=_git(ROOT, "archive", RELEASE), cwd=folder, check=True)
    return folder
