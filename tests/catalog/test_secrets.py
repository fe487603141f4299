import json
import re

import pytest
from django.core.management import call_command
from django.test import Client

from stardust_mcp.audit.models import Entry, FailedAttempts
from stardust_mcp.catalog.models import AppSecret, Instance
from tests.catalog.apps import Program
from tests.support.agent import Agent


def status_with(secret):
    return Client().get("/api/v1/config", headers={"Authorization": f"Bearer {secret}"}).status_code


def test_the_command_prints_a_working_secret_alone_and_stores_none_of_it(app, capsys):
    call_command("app", "issue-secret", "CHECKOUT")

    printed = capsys.readouterr().out
    assert re.fullmatch(r"sdapp_\w{32}\n", printed)
    assert status_with(printed.strip()) == 200
    assert printed.strip() not in str([*AppSecret.objects.values(), *Entry.objects.values()])
    assert Entry.objects.get(action="app_secret_issue").resources.split() == [app.label]


def test_revoking_one_secret_leaves_the_other_valid(app, capsys):
    old, new = Program(app), Program(app)
    call_command("app", "list-secrets", "checkout", "--json")
    first = json.loads(capsys.readouterr().out)[0]

    call_command("app", "revoke-secret", "checkout", str(first["id"]))

    assert (status_with(old.secret), status_with(new.secret)) == (401, 200)


@pytest.mark.parametrize("arguments", [("issue-secret", "nowhere"), ("revoke-secret", "checkout", "9" * 30)])
def test_the_command_fails_in_one_line(app, capsys, arguments):
    with pytest.raises(SystemExit):
        call_command("app", *arguments)

    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n"), arguments[-1] in printed.err) == ("", 1, True)


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer sdapp_" + "x" * 32, "Basic eDp5", "Bearer é"])
def test_a_bad_credential_is_refused_and_counted(app, header):
    reply = Client().post("/api/v1/instances/heartbeat", headers={"Authorization": header})

    assert (reply.status_code, reply["WWW-Authenticate"]) == (401, "Bearer")
    assert FailedAttempts.objects.get().reason == reply.json()["detail"]


def test_tokens_and_app_secrets_do_not_stand_in_for_each_other(program):
    agent = Agent.with_everything()
    assert status_with(agent.secret) == 401
    agent.secret = program.secret
    assert agent.rpc("tools/list").status_code == 401


def test_a_login_to_the_admin_does_not_open_the_api(admin_client):
    assert admin_client.get("/api/v1/config").status_code == 401


def test_an_ingest_only_secret_reaches_nothing_but_ingest(app):
    program = Program(app, ingest_only=True)
    paths = Client().get("/api/v1/schema").json()["paths"]
    own = {
        path: next(iter(methods))
        for path, methods in paths.items()
        if not re.search("traces|alerts|gateway|deploys", path)
    }

    assert len(own) == 8
    for path, method in own.items():
        assert program.http.generic(method.upper(), path.replace("{command_id}", "1")).status_code == 403, path
    assert program.post("alerts/alertmanager", alerts=[]).status_code < 300


def test_a_disabled_apps_secret_is_refused(app, program):
    app.enable = False
    app.save()

    reply = program.post("instances/heartbeat", client="a")

    assert (reply.status_code, reply.json()["detail"]) == (401, "The app checkout is disabled.")
    assert not Instance.objects.exists()
