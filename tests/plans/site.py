"""A node with a config file, an app, and runbooks that write down each time that they run."""

from stardust_mcp.access import approvals
from stardust_mcp.access.principal import for_operator
from stardust_mcp.configs import published
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.jobs.models import Job
from stardust_mcp.plans.models import Plan
from stardust_mcp.plans.reports import describe_plan
from stardust_mcp.runbooks.models import Runbook
from tests.support import rows
from tests.support.programs import eventually

PERSON = Actor(ActorKind.USER, "alice", 1)


class Site:
    def __init__(self, folder, node=None, add_action=None):
        self.add_action = add_action
        self.etc, self.journal, self.gate = folder / "etc", folder / "journal", folder / "gate"
        self.etc.mkdir()
        self.journal.touch()
        self.file = self.etc / "pool.conf"
        self.file.write_text("size 10\nidle 1\n")
        self.node = node or rows.local_node("web-1")
        self.node.tags, self.node.writable_paths = ["web"], [{"path": str(self.etc)}]
        self.node.save()
        self.app = rows.app()

    def edit(self, old="size 10", new="size 20"):
        edits = [{"old": old, "new": new}]
        return step("file_edit", node_id=self.node.name, path=str(self.file), edits=edits)

    def config(self, value="20"):
        return step("config_set", app_id=self.app.name, configs={"POOL": value}, publish=True)

    def runbook(self, name, then="true", *, undo=True, **fields):
        """Its script notes its name and goes on with `then`. Its undo notes the name with a minus."""
        Runbook.objects.create(
            name=name,
            project=self.node.project,
            description=name,
            tag="web",
            script=f"echo {name} >>{self.journal}; {then}",
            undo=f"echo -{name} >>{self.journal}" if undo else "",
            **fields,
        )
        return step(f"runbook_{name}")

    def waiting_runbook(self, name="wait"):
        """It ends once `open_gate` is called."""
        return self.runbook(name, self.until_gate)

    @property
    def until_gate(self):
        return f"until [ -e {self.gate} ]; do sleep 0.05; done"

    def pause(self):
        """A step that holds nothing itself, and ends once `open_gate` is called. It needs the `worker` fixture."""

        def pause(call):
            with self.journal.open("a") as journal:
                journal.write("pause\n")
            eventually(self.gate.exists)
            return {}

        self.add_action(pause)
        return step("pause")

    def open_gate(self):
        self.gate.touch()

    def wait_for(self, name):
        eventually(lambda: name in self.ran)

    @property
    def ran(self):
        return self.journal.read_text().split()

    @property
    def state(self):
        """The file's first line, and the published config's value."""
        return self.file.read_text().splitlines()[0], published.environment(self.app, "").variables.get("POOL")


UNCHANGED, CHANGED = ("size 10", None), ("size 20", "20")


def step(action, expect=None, **params):
    return {"action": action, "params": params} | ({"expect": expect} if expect else {})


def search(expect=None):
    """A step that only reads, and finds every node."""
    return step("node_search", expect, keyword="web")


NOTHING_FOUND = search({"properties": {"total": {"const": 0}}})  # fails, since there is a node


def submit(agent, *steps, **params):
    return agent.invoke("plan_submit", **{"title": "Widen the pool", "steps": list(steps)} | params)


def finish(agent, plan):
    return agent.invoke("plan_get", plan_id=plan["plan_id"], timeout=90)


def ended(plan):
    """As the platform has it, for a plan whose token can no longer ask."""
    return describe_plan(eventually(Plan.objects.exclude(status__in=Job.OPEN).filter(pk=plan["plan_id"]).first), "")


def run(agent, *steps, **params):
    return submit(agent, *steps, timeout=90, **params)


def decide(held, approve=True, note=""):
    return approvals.decide(for_operator(PERSON), held["approval_id"], approve=approve, note=note)


def statuses(plan):
    return plan["status"], [each["status"] for each in plan["steps"]]
