"""The audit says what ran, how it ended and on which node, whatever happens afterwards."""

import json
from datetime import timedelta

import pytest
from django.db.models import F

from stardust_mcp.audit import attempts, chain
from stardust_mcp.audit.models import Entry, FailedAttempts
from stardust_mcp.core.id_sets import split_ids
from stardust_mcp.core.masking import Masker
from stardust_mcp.core.shell_masking import mask_code
from stardust_mcp.dispatch.work import audit_ends
from stardust_mcp.fleet.models import Command, Node
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually
from tests.support.shop import Shop

BEGIN, END = "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----"
KEY_LINE = "MC4CAQAwBQYDK2VwBCIEIHunter2Hunter2Hunter2Hunter2Hunter2Hunter2x"


@pytest.fixture
def node(db):
    return rows.local_node("web-1")


@pytest.fixture
def agent(node):
    return Agent(node.project, level="shell")


def send(agent, command, node="web-1", timeout=0):
    return agent.invoke("node_send_command", node_id=node, command=command, timeout=timeout)


def listed(run, *filters):
    return run("audit", "list", "--json", "--kind", "call", *filters).json


@pytest.mark.slow
def test_an_end_that_no_call_reported_gets_a_row_of_its_own(node, agent, tmp_path, request):
    with Shop(tmp_path, [node], build_command="exit 9"):
        failing, cancelled = send(agent, "echo oops >&2; exit 3"), send(agent, "true")
        agent.invoke("node_cancel_command", command_id=cancelled["command_id"])
        job = agent.invoke("deploy_compile", deploy_id="checkout")
        request.getfixturevalue("worker")
        assert send(agent, "exit 4", timeout=60)["exit_code"] == 4
        ends = Entry.objects.exclude(kind__in=["call", "change"])
        eventually(lambda: ends.count() >= 3 and not Command.objects.filter(end_audited=False).exists(), timeout=30)

    found = {each.resources.split()[-1]: each for each in ends}
    assert {label: (each.action, each.outcome, each.exit_code) for label, each in found.items()} == {
        f"command:{failing['command_id']}": ("node_send_command", "failed", 3),
        f"command:{cancelled['command_id']}": ("node_send_command", "failed", None),
        f"job:{job['job_id']}": ("deploy_compile", "failed", None),
    }
    assert found[f"command:{failing['command_id']}"].output == "oops\n"
    assert all(each.token_id == agent.token.pk and node.label in each.resources.split() for each in ends)
    chain.verify()


def test_the_end_of_an_apps_command_is_not_for_the_nodes_project_alone(node, agent):
    app, sent = rows.app(project=rows.project("other")), send(agent, "true")
    Command.objects.update(app_id=app.pk, status="done")

    audit_ends(Command)

    end = Entry.objects.get(kind="end")
    assert set(end.resources.split()) == {app.label, node.label, f"command:{sent['command_id']}"}
    assert split_ids(end.projects) == {app.project_id, node.project_id}


def test_a_deleted_nodes_commands_stay_under_its_name_and_in_its_project(node, agent, admin_client):
    sent, stranger = send(agent, "uptime"), Agent(rows.project("other"), level="shell")
    node.delete()
    kept = agent.invoke("node_get_command", command_id=sent["command_id"])
    assert (kept["node_name"], kept["status"], kept["message"]) == ("web-1", "cancelled", "Its node was deleted.")
    assert stranger.refusal("node_get_command", command_id=sent["command_id"]).kind == "forbidden"
    for page in "fleet/command/", f"fleet/command/{sent['command_id']}/change/", "audit/entry/":
        assert "web-1" in admin_client.get(f"/admin/{page}").text


def test_the_audit_finds_a_node_by_the_name_that_it_had(node, agent, run):
    send(agent, "first")
    node.name = "web-2"
    node.save()
    send(agent, "second", "web-2")
    label = node.label
    assert listed(run, "--node", "WEB-1")[-1]["resource_names"] == {label: "web-1"}
    node.delete()
    assert [each["resource_names"][label] for each in listed(run, "--node", "web-2")] == ["web-2", "web-1"]


def test_a_name_of_digits_is_not_taken_for_an_id(node, agent, admin_client):
    namesake = rows.local_node("90101")
    send(agent, "on-the-first")
    send(agent, "on-the-namesake", namesake.pk)

    def shown(resource):
        page = admin_client.get("/admin/audit/entry/", {"resource": resource}).text
        return [command for command in ("on-the-first", "on-the-namesake") if command in page]

    assert shown("node:90101") == ["on-the-namesake"]
    Node.objects.filter(pk=namesake.pk).update(name=str(node.pk))
    assert (shown(f'node:"{node.pk}"'), shown(f"node:{node.pk}")) == (["on-the-namesake"], ["on-the-first"])


@pytest.mark.parametrize(
    "command",
    [
        f"# {BEGIN}\ntouch /evidence",
        f"# {BEGIN}\ntouch /evidence\n# {END}",
        f"sh -c ': {BEGIN}; touch /evidence'",
        f"# {'x' * 70_000}\ntouch /evidence",
        "echo 'password=\"'; touch /evidence",
        "env 'password=\"' touch /evidence",
        'password="$(touch /evidence)"',
        "token=x;touch /evidence",
    ],
    ids=lambda command: command[:40],
)
def test_the_audit_shows_all_that_runs(agent, command):
    send(agent, command)
    entry = Entry.objects.get(kind="call")
    assert "touch /evidence" in (entry.full_arguments or entry.arguments)
    assert "touch /evidence" in Command.objects.get().command


@pytest.mark.parametrize(
    "code",
    [
        f"cat >key <<EOF\n{BEGIN}\n{KEY_LINE}\nHunter2=\n{END}\nEOF",
        f"printf '{BEGIN}\\n{KEY_LINE}\\nHunter2=\\n{END}' >key",
        "mysql --password 'Hunter2; Hunter2' shop | head",
        "mysql --password Hunter2 'token=\"' shop",
        'DB_PASSWORD="Hunter2 & (Hunter2)" ./run',
        "curl -H 'Authorization: Bearer Hunter2Hunter2' https://u:Hunter2@localhost/",
        "cat <<EOF\npassword: Hunter2\nEOF",
        'cat <<EOF\npassword: "Hunter2 Hunter2"\nEOF',
        "echo stored;Hunter2",
    ],
)
def test_code_still_loses_its_secrets(code):
    assert "Hunter2" not in mask_code(code, Masker(["stored;Hunter2"]))


def test_calls_past_the_rate_limit_make_few_rows_and_are_all_counted(db):
    agent = Agent(rate=1)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_actions"}}
    for _ in range(5):
        assert agent.post([call] * 32, revision=None).status_code == 429
    FailedAttempts.objects.update(minute=F("minute") - timedelta(hours=1))
    attempts.record_past_minutes()

    denied = Entry.objects.filter(outcome="denied")
    assert denied.count() <= 4  # the flood may span two minutes
    assert denied.filter(kind="call", tool="list_actions", token_id=agent.token.pk).exists()
    assert sum(json.loads(each.arguments)["attempts"] for each in denied.exclude(kind="call")) == 160
