import threading

import pytest
from django.utils import timezone

from stardust_mcp.access.scope import Level
from stardust_mcp.core.models import Notification, Receiver
from stardust_mcp.jobs import runner
from stardust_mcp.monitor.alarms import lifecycle
from stardust_mcp.monitor.models import Alarm
from stardust_mcp.releases.models import DeploySet, Job
from tests.support.agent import Agent


@pytest.fixture(autouse=True)
def _receivers(shop, bank):
    for project in shop, bank, None:
        Receiver.objects.create(name=str(project or "platform"), project=project, url="json://127.0.0.1:1")


def heard(word=""):
    return sorted(each.receiver.name for each in Notification.objects.all() if word in each.title + each.body)


def test_a_request_goes_to_its_project_unless_it_touches_another(node, vault):
    agent = Agent(node, vault, level="shell", approval=Level.SHELL)
    agent.refusal("node_send_command", node_id=node.pk, command="true")
    assert heard() == ["platform", "shop"]
    agent.refusal("node_run_many", node_ids=[node.pk, vault.pk], command="true")
    assert heard("vault-1") == ["platform"]


def test_alarms_that_begin_together_are_told_apart(node, vault):
    findings = [lifecycle.Finding(n.name, n.name, "Down.", timezone.now(), node_id=n.pk) for n in (node, vault)]
    lifecycle.reconcile(Alarm.Category.NODE_OFFLINE, findings)
    assert (heard("web-1"), heard("vault-1")) == (["platform", "shop"], ["bank", "platform"])


def test_a_persons_job_is_checked_again_and_its_failure_goes_to_its_project(deploy, teammate, tmp_path):
    DeploySet.objects.update(stop_command=f"touch {tmp_path}/ran")
    teammate.press(deploy, "stop")
    teammate.become("viewer")
    Job.objects.update(status=Job.Status.RUNNING)
    runner.run(Job.objects.get(), threading.Event())
    assert "needs level operate" in Job.objects.get().message
    assert (heard("checkout"), (tmp_path / "ran").exists()) == (["platform", "shop"], False)
