"""file_edit, on real sshd servers."""

import json

import pytest
from django.core.exceptions import ValidationError

from stardust_mcp.access.models import Approval
from stardust_mcp.access.scope import Level
from stardust_mcp.changes.models import Change
from stardust_mcp.core.masking import MASK
from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs.models import Job, Step
from tests.file_edits.hosts import ETC, PATH
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually, free_port
from tests.support.server import Process

MORE_WORKERS = {"path": PATH, "tag": "web", "edits": [{"old": "workers 2", "new": "workers 8"}], "timeout": 120}


def statuses(result):
    return [result["status"], *(node["status"] for node in result["nodes"])]


def test_an_edit_reaches_every_node_and_keeps_each_ones_secret(web, agent, worker):
    edits = [{"old": f"workers 2\npassword={MASK}", "new": f"password={MASK}\nworkers 8"}]
    result = agent.invoke("file_edit", **MORE_WORKERS | {"edits": edits})

    assert statuses(result) == ["succeeded", "changed", "changed", "changed"]
    assert web.contents() == [f"password=hunter2-{number}\nworkers 8\n" for number in (1, 2, 3)]
    assert web.reloads() == [["workers 8"]] * 3
    assert result["nodes"][2]["diff"].endswith(f"@@\n-workers 2\n password={MASK}\n+workers 8\n")
    change = Change.objects.get(pk=result["change_id"])
    assert (change.kind, change.status, change.diff_level) == ("file_edit", "succeeded", Level.READ)
    assert "hunter2" not in json.dumps([result, agent.invoke("job_get", job_id=result["job_id"])])
    assert {step.spec_json for step in Step.objects.all()} == {""}


def test_a_failure_on_one_node_gives_every_node_its_own_file_back(web, agent, worker):
    (web.homes[1] / "refused").write_text("workers 8\n")

    result = agent.invoke("file_edit", **MORE_WORKERS)

    assert statuses(result) == ["rolled_back", "rolled_back", "failed", "skipped"]
    assert "app.conf:workers 8" in result["nodes"][1]["output"]
    assert "validate refused the file on web-2" in result["message"]
    assert web.contents() == web.originals
    assert web.reloads() == [["workers 8", "workers 2"], ["workers 2"], []]


@pytest.mark.slow
def test_a_new_file_is_made_or_else_removed_again(web, agent, worker):
    (web.homes[2] / "refused").write_text("third\n")
    params = {"path": f"{ETC}/new.conf", "tag": "web", "timeout": 120}

    assert agent.invoke("file_edit", **params, content="not on the third\n")["status"] == "rolled_back"
    assert [[path.name for path in file.parent.iterdir()] for file in web.files] == [["app.conf"]] * 3
    assert agent.invoke("file_edit", **params, content="")["status"] == "succeeded"
    assert [file.with_name("new.conf").read_text() for file in web.files] == [""] * 3


def test_if_one_node_stands_in_the_way_none_is_touched(web, agent):
    web.files[2].write_text("workers 4\n")
    mismatch = agent.refusal("file_edit", **MORE_WORKERS)
    Node.objects.filter(name="web-3").update(port=free_port())
    down = agent.refusal("file_edit", **MORE_WORKERS)

    assert (mismatch.kind, "On web-3: Edit 1: old does not occur" in mismatch.message) == ("invalid_params", True)
    assert "On web-3: Cannot reach" in down.message
    assert not Job.objects.exists()


def test_bad_input_names_its_cause(web, agent):
    folder, one = web.files[0].parent, {"node_id": "web-1", "edits": [{"old": "a", "new": ""}]}
    (folder / "binary").write_bytes(b"a\0")
    (folder / "huge").write_bytes(b"a" * (2**20 + 1))
    cases = {
        "is binary": one | {"path": f"{ETC}/binary"},
        "limit of 1048576 bytes": one | {"path": f"{ETC}/huge"},
        "no such file": one | {"path": f"{ETC}/missing"},
        "absolute path": one | {"path": "app.conf"},
        "must name a file": one | {"path": f"{ETC}/"},
        "either edits": one | {"path": PATH, "content": "x"},
        "exactly one of": one | {"path": PATH, "tag": "web"},
        "exists already": {"node_id": "web-1", "path": PATH, "content": "x"},
        "folder does not exist": {"node_id": "web-1", "path": f"{ETC}/no/x", "content": "x"},
        "takes only letters": {"node_id": "web-1", "path": f"{ETC}/x --run=y", "content": "x"},
    }

    for cause, params in cases.items():
        assert cause in agent.refusal("file_edit", **params).message
    assert not Job.objects.exists()


def test_outside_the_writable_paths_an_edit_needs_shell(web, agent, worker):
    outside = web.homes[0] / "other.conf"
    outside.write_text("workers 2\n")
    web.files[0].with_name("link").symlink_to(outside)
    params = {"node_id": "web-1", "edits": MORE_WORKERS["edits"], "timeout": 120}

    for path in (str(outside), f"{ETC}/../other.conf", f"{ETC}/link"):
        for dry_run in (False, True):
            refusal = agent.refusal("file_edit", **params, path=path, dry_run=dry_run)
            assert (refusal.error["required_level"], "writable_paths" in refusal.message) == ("shell", True)
    result = Agent(rows.project(), level="shell").invoke("file_edit", **params, path=f"{ETC}/link")

    assert (outside.read_text(), web.reloads()[0]) == ("workers 8\n", ["workers 8"])
    assert Change.objects.get().diff_level == Level.SHELL
    assert agent.refusal("job_get", job_id=result["job_id"]).kind == "forbidden"
    web.update(allow_mutations=False)
    assert "allowMutations" in Agent.with_everything().refusal("file_edit", **params, path=str(outside)).message


def test_a_reader_reads_a_writable_path_and_may_try_a_dry_run(web):
    reader = Agent(rows.project())
    edits = [{"old": "workers 2", "new": "workers 8\n" + "# a long comment\n" * 100}]

    read = reader.invoke("remote_files", target="web-1", operation="read", remotePath=PATH)
    first, *others = reader.invoke("file_edit", **MORE_WORKERS | {"edits": edits}, dry_run=True)["nodes"]

    assert read["data"]["content"] == f"workers 2\npassword={MASK}\n"
    assert "+workers 8" in first["diff"]
    assert [node["diff"] for node in others] == ["Same as on web-1."] * 2
    assert reader.refusal("file_edit", **MORE_WORKERS).error["required_level"] == "operate"
    assert (web.contents(), Job.objects.exists()) == (web.originals, False)


def test_a_validator_that_quotes_a_value_does_not_show_it(web, agent, worker):
    web.update(writable_paths=[{"path": ETC, "validate": 'tr = " " <"$FILE" | tee /dev/stderr | cut -c 12-; false'}])

    result = agent.invoke("file_edit", **MORE_WORKERS)

    assert f"workers 8\npassword {MASK}\n" in result["nodes"][0]["output"]
    assert "nter2" not in json.dumps([result, agent.invoke("job_get", job_id=result["job_id"])])


def test_a_file_that_changed_since_it_was_read_is_not_overwritten(web, agent, request):
    submitted = agent.invoke("file_edit", **MORE_WORKERS | {"timeout": 0})
    web.files[1].write_text("workers 3\n")
    repeat = agent.invoke("file_edit", **MORE_WORKERS | {"timeout": 0})
    request.getfixturevalue("worker")

    result = agent.invoke("job_get", job_id=submitted["job_id"], timeout=120)

    assert (repeat["job_id"], repeat["repeated"]) == (submitted["job_id"], True)
    assert statuses(result) == ["rolled_back", "rolled_back", "failed", "skipped"]
    assert "changed since it was read" in result["message"]
    assert web.contents() == [web.originals[0], "workers 3\n", web.originals[2]]
    assert web.reloads()[1] == []


def test_an_edit_behind_another_fails_even_if_that_one_guessed_a_value(web, agent, request):
    guess = [{"old": f"password={MASK}", "new": "password=hunter2-1"}]
    agent.invoke("file_edit", node_id="web-1", path=PATH, edits=guess, timeout=0)
    second = agent.invoke("file_edit", **MORE_WORKERS | {"timeout": 0})
    request.getfixturevalue("worker")

    result = agent.invoke("job_get", job_id=second["job_id"], timeout=120)

    assert (result["status"], "Another job has edited" in result["message"]) == ("failed", True)
    assert web.contents() == web.originals


@pytest.mark.slow
def test_a_queued_edit_stops_once_its_path_is_no_longer_writable(web, agent, request):
    submitted = agent.invoke("file_edit", **MORE_WORKERS | {"timeout": 0})
    web.update(writable_paths=[])
    request.getfixturevalue("worker")

    assert "no longer among" in agent.invoke("job_get", job_id=submitted["job_id"], timeout=120)["message"]
    assert web.contents() == web.originals


@pytest.mark.slow
def test_a_reload_that_fails_on_the_way_back_is_not_called_rolled_back(web, agent, worker):
    web.update(writable_paths=[{"path": ETC, "reload": "echo it is down; false"}])

    result = agent.invoke("file_edit", **MORE_WORKERS)

    assert statuses(result) == ["rollback_failed", "rollback_failed", "skipped", "skipped"]
    assert "web-1 has its own file back, but reload failed: it is down" in result["message"]
    assert web.contents() == web.originals


@pytest.mark.slow
def test_an_approval_holds_only_for_the_files_as_they_were(web, agent, worker):
    web.update(approval=Level.OPERATE)
    assert agent.invoke("file_edit", **MORE_WORKERS, dry_run=True)["dry_run"]
    held = agent.refusal("file_edit", **MORE_WORKERS)
    Approval.objects.update(status="approved", decided_by="lead")

    web.files[1].write_text("workers 2\npassword=another\n")
    assert agent.refusal("file_edit", **MORE_WORKERS).error["approval_id"] != held.error["approval_id"]
    web.files[1].write_text(web.originals[1])
    assert agent.invoke("file_edit", **MORE_WORKERS)["status"] == "succeeded"


@pytest.mark.slow
def test_after_a_killed_worker_every_node_has_its_own_file_back(web, agent, request):
    (web.homes[1] / "hold").touch()
    with Process("worker", STARDUST_LEASE_SECONDS=4) as doomed:
        submitted = agent.invoke("file_edit", **MORE_WORKERS | {"timeout": 0})
        eventually((web.homes[1] / "waiting").exists)
        doomed.process.kill()
    assert ["workers 8" in text for text in web.contents()] == [True, True, False]
    request.getfixturevalue("worker")

    result = agent.invoke("job_get", job_id=submitted["job_id"], timeout=120)

    assert statuses(result) == ["rolled_back", "rolled_back", "rolled_back", "skipped"]
    assert web.contents() == web.originals
    assert web.reloads() == [["workers 8", "workers 2"], ["workers 2"], []]


def test_the_inventory_sets_writable_paths(run, tmp_path):
    inventory = tmp_path / "inventory.yaml"
    inventory.write_text("nodes: [{name: a, kind: local, writable_paths: [/srv, {Path: /etc/x, reload: true}]}]")

    run("apply", str(inventory))

    assert [(rule.path, rule.reload) for rule in Node.objects.get().writable_rules] == [
        ("/srv", ""),
        ("/etc/x", "true"),
    ]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"path": "/etc"}, "Expected a list"),
        ([{"path": "etc"}], "not an absolute path"),
        ([{"path": "/etc/*.conf"}], "is a pattern"),
        ([{"path": "/etc", "validat": "x"}], "validate"),
        ([{"path": "/etc", "reload": ["x"]}], "must be text"),
        (["/etc", "/etc/"], "listed twice"),
    ],
)
def test_faulty_writable_paths_are_refused(written, cause):
    with pytest.raises(ValidationError, match=cause):
        Node(name="a", kind="local", writable_paths=written).clean()


def test_the_validators_output_does_not_confirm_a_guess(web, agent, worker):
    edits = [{"old": "workers 2", "new": "typo hunt hunx hunter2-1"}]

    result = agent.invoke("file_edit", node_id="web-1", path=PATH, edits=edits, timeout=120)

    assert result["nodes"][0]["output"].endswith(":typo hunt hunx hunter2-1\n")
