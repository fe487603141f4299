import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from stardust_mcp.access.models import Token
from stardust_mcp.access.principal import as_if_active
from stardust_mcp.audit.models import Entry
from tests.support import rows
from tests.support.agent import Agent
from tests.support.server import manage


def status_with(secret):
    agent = Agent()
    agent.secret = secret.strip()
    return agent.rpc("ping").status_code


def test_a_real_process_prints_the_secret_alone_on_stdout(db):
    done = manage("token", "issue", "ci", "--all")

    assert re.fullmatch(r"sdmcp_[A-Za-z0-9]{32}\n", done.stdout), done.stderr
    assert done.stdout.strip() not in done.stderr
    assert status_with(done.stdout) == 200


def test_every_flag_reaches_the_token(run):
    node, app = rows.local_node("web-1"), rows.app("checkout")

    run(
        *("token", "issue", "ci", "--project", "SHOP", "--node", "web-1", "--node", "Web-1", "--app", "checkout"),
        *("--level", "operate", "--expires", "24h", "--tools", "direct", "--actions", "node,get_audit_log"),
        *("--approval", "shell", "--rate", "7"),
    )

    shown = run("token", "show", "ci", "--json").json
    grants = [(each["type"], each["id"], each["level"]) for each in shown["grants"]]
    assert grants == [("project", node.project_id, "operate"), ("node", node.pk, "operate"), ("app", app.pk, "operate")]
    expected = {"tools": "direct", "actions": "node,get_audit_log", "approval": "shell", "rate": 7}
    assert {key: shown[key] for key in expected} == expected
    assert {"node_upgrade", "get_audit_log"} <= set(shown["callable_actions"])
    assert not {"node_send_command", "approval_get"} & set(shown["callable_actions"])
    assert timedelta(hours=23) < Token.objects.get().expire_time - timezone.now() <= timedelta(hours=24)


def test_all_is_three_wildcards_at_level_read_for_ever(run):
    run("token", "issue", "ci", "--all")

    token = Token.objects.get()
    assert (as_if_active(token.pk).scope.grants, token.expire_time) == (
        {("project", 0, 1), ("node", 0, 1), ("app", 0, 1)},
        None,
    )


@pytest.mark.parametrize(
    ("flags", "warned"),
    [
        (["--node", "local", "--level", "shell"], True),
        (["--project", "shop", "--level", "shell"], True),
        (["--all", "--level", "shell"], True),
        (["--all", "--level", "operate"], False),
        (["--project", "other", "--level", "shell"], False),
    ],
)
def test_shell_on_a_local_node_is_warned_of(run, flags, warned):
    rows.local_node()
    rows.project("other")

    issued = run("token", "issue", "ci", *flags)

    assert (issued.code, "control of the platform" in issued.err) == (0, warned)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ci", "--node", "nowhere"], "no node named 'nowhere'"),
        (["ci", "--actions", "node_serch"], "node_search"),
        (["ci", "--rate", "-1"], "rate"),
        (["ci", "--rate", "9" * 30], "rate"),
        (["TAKEN"], "name is taken"),
        ([" "], "name"),
        (["two\nlines"], "one line"),
        (["half \udcff a character"], "UTF-8"),
        (["ci", "--app", "\udcff"], "UTF-8"),
    ],
)
def test_a_bad_issue_fails_in_one_line_and_leaves_nothing(run, arguments, cause):
    Agent(name="taken")

    failed = run("token", "issue", *arguments, "--project", rows.project().name)

    assert (failed.code, failed.out, failed.err.count("\n")) == (1, "", 1)
    assert cause in failed.err
    assert Token.objects.count() == 1


def test_a_bad_duration_names_the_form(run):
    failed = run("token", "issue", "ci", "--expires", "tomorrow")

    assert (failed.code, "such as 30m" in failed.err) == (2, True)


def test_disable_and_enable_hold_from_the_next_call(run):
    agent = Agent(name="ci")

    run("token", "disable", "ci")
    assert agent.rpc("ping").status_code == 401
    run("token", "enable", "CI")
    assert agent.rpc("ping").status_code == 200


def test_reset_replaces_the_secret_and_keeps_the_grants(run):
    agent = Agent(rows.project(), name="ci")
    before = as_if_active(agent.token.pk).scope

    secret = run("token", "reset", "ci").out

    assert (status_with(agent.secret), status_with(secret), as_if_active(agent.token.pk).scope) == (401, 200, before)


def test_changes_are_audited_as_the_person_at_the_keyboard(run, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "operator")

    run("token", "issue", "ci", "--project", rows.project().name)
    run("token", "disable", "ci")

    assert list(Entry.objects.order_by("pk").values_list("action", "actor_kind", "actor_name")) == [
        (action, "command-line", "operator") for action in ("token_create", "grant_create", "token_change")
    ]


def test_the_list_shows_use_and_grants_but_no_secret(run):
    agent = Agent(rows.local_node("web-1"), name="ci", level="shell")
    agent.tool("list_actions")

    table, (listed,) = run("token", "list").out, run("token", "list", "--json").json

    assert "shell on node web-1" in table
    assert (listed["call_count"], listed["last_ip"], listed["state"]) == (1, "127.0.0.1", "active")
    assert not any(hidden in table + str(listed) for hidden in (agent.secret, agent.token.digest))


def test_the_list_takes_two_queries_however_long(run):
    for _ in range(5):
        Agent(rows.project(), "node")

    with CaptureQueriesContext(connection) as queries:
        assert len(run("token", "list", "--json").json) == 5

    assert len(queries) == 1 + 2  # every command first checks that its secret key is not a retired one


@pytest.mark.parametrize("verb", ["show", "disable", "enable", "reset"])
def test_an_unknown_name_fails(run, verb):
    failed = run("token", verb, "nobody")

    assert (failed.code, failed.out, failed.err) == (1, "", "error: There is no token named 'nobody'.\n")
