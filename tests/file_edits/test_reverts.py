"""The record of edits and uploads, and change_revert."""

import base64
import json
import re

import pytest
from django.db import connection

from stardust_mcp.core.masking import MASK
from stardust_mcp.file_edits.uploads import Upload
from stardust_mcp.fleet.targets import new_connector, target_of
from tests.file_edits.hosts import ETC, PATH
from tests.support import rows
from tests.support.agent import Agent

CHANGED = {"properties": {"status": {"const": "changed"}}}


@pytest.fixture
def edit(agent, worker):
    def edit(old, new, **nodes):
        edits = [{"old": old, "new": new}]
        result = agent.invoke("file_edit", path=PATH, edits=edits, timeout=120, **nodes or {"tag": "web"})
        assert result["status"] == "succeeded", result
        return result["change_id"]

    return edit


@pytest.fixture
def admin(web):
    return Agent(rows.project(), level="shell", rate=0)


def upload(admin, path, content, **more):
    params = {"remotePath": str(path), "content": base64.b64encode(content).decode(), "encoding": "base64", **more}
    return admin.invoke("remote_files", target="web-1", operation="upload", **params)["data"]["change_id"]


def revert(agent, change_id):
    return agent.invoke("change_revert", change_id=change_id, timeout=120)


@pytest.mark.slow
def test_a_revert_is_validated_and_reloaded_and_can_be_reverted(web, agent, edit):
    change_id = edit("workers 2", "workers 8")
    edited = web.contents()
    with connection.cursor() as cursor:
        cursor.execute("SELECT diff, undo_json FROM changes_nodechange")
        assert all(stored.startswith("gAAAA") for row in cursor.fetchall() for stored in row)
    (web.homes[2] / "refused").write_text("workers 2\n")

    assert (
        "-workers 8\n+workers 2"
        in agent.invoke("change_revert", change_id=change_id, dry_run=True)["preview"][0]["text"]
    )
    assert (revert(agent, change_id)["status"], web.contents()) == ("rolled_back", edited)
    (web.homes[2] / "refused").write_text("")
    reverted = revert(agent, change_id)
    assert (reverted["status"], web.contents(), web.reloads()[2][-1]) == ("succeeded", web.originals, "workers 2")
    assert (revert(agent, reverted["change_id"])["status"], web.contents()) == ("succeeded", edited)


def test_a_revert_says_how_the_file_has_changed_since(web, agent, edit):
    change_id = edit("workers 2", "workers 8")
    web.files[0].write_text("workers 9\npassword=hunter2-1\n")
    web.files[1].write_text("workers 8\npassword=rotated\n")
    web.files[2].unlink()

    message = agent.refusal("change_revert", change_id=change_id).message

    assert f"-workers 8\n+workers 9\n password={MASK}" in message
    assert "Only masked values differ" in message
    assert f"On web-3: The file has changed since change {change_id}: it was removed" in message
    web.update(writable_paths=[])
    assert agent.refusal("change_revert", change_id=change_id).kind == "forbidden"


@pytest.mark.slow
def test_a_revert_does_not_confirm_a_guess(web, agent, edit):
    first = edit("workers 2", "workers 8", node_id="web-1")
    answers = []
    for guess in ("wrong", "hunter2-1"):
        guessed = edit(f"password={MASK}", f"password={guess}", node_id="web-1")
        message = agent.refusal("change_revert", change_id=first).message.replace(f"Revert change {guessed}", "")
        answers.append([message, agent.invoke("change_revert", change_id=guessed, dry_run=True)["preview"]])
        revert(agent, guessed)

    assert answers[0] == answers[1]
    assert (revert(agent, first)["status"], web.contents()) == ("succeeded", web.originals)


def test_an_upload_is_recorded_with_its_diff_and_reverted_with_its_mode(web, admin, agent, worker):
    web.files[0].chmod(0o640)

    change_id = upload(admin, PATH, b"workers 2\npassword=replaced\n", mode="0600")

    shown = json.dumps(agent.invoke("change_get", change_id=change_id))
    assert f"-password={MASK}\\n+password={MASK}" in shown
    assert agent.refusal("change_revert", change_id=change_id).error["required_level"] == "shell"
    assert revert(admin, change_id)["status"] == "succeeded"
    assert (web.contents(), web.files[0].stat().st_mode & 0o777) == (web.originals, 0o640)


def test_what_a_reader_may_not_read_is_not_in_the_diff_that_it_gets(web, admin, agent):
    (web.homes[0] / "private").write_text("confidential\n")

    for path in (web.homes[0] / "private", f"{ETC}/../private"):
        change_id = upload(admin, path, f"confidential {path}\n".encode())
        assert "confidential" in str(admin.invoke("change_get", change_id=change_id))
        assert "confidential" not in str(agent.invoke("change_get", change_id=change_id))


@pytest.mark.slow
def test_uploads_that_are_new_binary_or_large(web, admin, worker):
    path = web.homes[0] / "new/folder/blob"

    made = upload(admin, path, b"\0one", makeDirs=True)
    replaced = upload(admin, path, b"\0three")
    assert "4 bytes before, 6 bytes after" in str(admin.invoke("change_get", change_id=replaced))
    assert (revert(admin, replaced)["status"], path.read_bytes()) == ("succeeded", b"\0one")
    assert (revert(admin, made)["status"], path.exists()) == ("succeeded", False)

    for content in (b"x" * (2**20 + 1), b"small"):
        shown = admin.invoke("change_get", change_id=upload(admin, path, content))
        assert (shown["revertible"], "limit of 1048576 bytes" in str(shown)) == (False, True)


def test_the_preview_of_an_upload_hides_secrets(web):
    node = web.nodes[0]

    preview = Upload.prepare(new_connector(), node, target_of(node), PATH, b"workers 4\npassword=replaced\n").show()

    assert preview.revertible
    assert preview.parts[0].text.endswith(f"-workers 2\n-password={MASK}\n+workers 4\n+password={MASK}\n")


@pytest.mark.slow
def test_a_plan_that_fails_later_takes_its_edits_and_its_upload_back(web, admin, worker):
    new = web.homes[0] / "new"
    edit = {"path": PATH, "tag": "web", "edits": [{"old": "workers 2", "new": "workers 8"}]}
    upload = {"target": "web-1", "operation": "upload", "remotePath": str(new), "content": "text"}
    steps = [
        {"action": "file_edit", "params": edit, "expect": {"properties": {"nodes": {"items": CHANGED}}}},
        {"action": "file_edit", "params": edit | {"edits": [{"old": "workers", "new": "# a note\nworkers"}]}},
        {"action": "remote_files", "params": upload},
        {"action": "remote_exec", "params": {"target": "web-1", "command": "false"}},
    ]

    plan = admin.invoke("plan_submit", title="More workers", steps=steps, timeout=120)

    assert "+workers 8" in str(plan["steps"][0]["preview"]), plan
    assert (web.contents(), web.reloads()[2][-1], new.exists()) == (web.originals, "workers 2", False)
    assert [step["status"] for step in plan["steps"]] == ["reverted", "reverted", "reverted", "failed"]


def answers_to(agent, change_id):
    """What a dry run of its revert says, less the numbers of changes."""
    return re.sub(r"\d+", "N", agent.refusal("change_revert", change_id=change_id, dry_run=True).message)


@pytest.mark.slow
def test_a_revert_does_not_confirm_a_guess_that_was_copied_over_the_value(web, agent, edit):
    answers = []
    for guess in ("wrong", "hunter2-1"):
        web.files[0].write_text(web.originals[0])
        edit("workers 2", f"password={guess}\nworkers 3", node_id="web-1")
        witness = edit("workers 3", "workers 2", node_id="web-1")
        edit(f"workers 2\npassword={MASK}", "workers 2\nnone", node_id="web-1")
        edit(f"password={MASK}\nworkers 2\nnone", f"password={MASK}\nworkers 2\npassword={MASK}", node_id="web-1")
        answers.append(answers_to(agent, witness))

    assert answers[0] == answers[1]


@pytest.mark.slow
def test_a_revert_does_not_confirm_a_guess_that_was_taken_back(web, agent, edit):
    answers = []
    for guess in ("wrong", "hunter2-1"):
        guessed = edit(f"password={MASK}", f"password={guess}", node_id="web-1")
        witness = revert(agent, edit("workers 2", "workers 8", node_id="web-1"))["change_id"]
        assert revert(agent, guessed)["status"] == "succeeded"
        answers.append(answers_to(agent, witness))

    assert answers[0] == answers[1]


def test_a_new_file_is_removed_although_its_validator_needs_the_file(web, agent, worker):
    web.update(writable_paths=[{"path": ETC, "validate": 'grep -q limit "$FILE"', "reload": "echo done >>reloads"}])
    made = agent.invoke("file_edit", node_id="web-1", path=f"{ETC}/new.conf", content="limit 1\n", timeout=120)

    assert revert(agent, made["change_id"])["status"] == "succeeded"
    assert (web.files[0].with_name("new.conf").exists(), web.reloads()[0]) == (False, ["done", "done"])


@pytest.mark.slow
def test_a_revert_does_not_confirm_a_guess_that_is_about_to_be_taken_back(web, agent, edit):
    first = edit("workers 2", "workers 8", node_id="web-1")
    guessed = edit(f"password={MASK}", "password=hunter2-1", node_id="web-1")
    (web.homes[0] / "hold").touch()
    taking_back = agent.invoke("change_revert", change_id=guessed, timeout=0)

    assert "is working on it" in answers_to(agent, first)

    (web.homes[0] / "hold").unlink()
    assert agent.invoke("job_get", job_id=taking_back["job_id"], timeout=120)["status"] == "succeeded"
    assert agent.invoke("change_revert", change_id=first, dry_run=True)["dry_run"]


@pytest.mark.slow
def test_a_later_edit_stands_in_the_way_only_while_it_changes_a_value(web, agent, edit):
    first = edit("workers 2", "workers 8", node_id="web-1")
    edit("workers 8", "workers 9", node_id="web-1")
    edit("workers 9", "workers 8", node_id="web-1")
    undone = revert(agent, edit(f"password={MASK}", "password=another", node_id="web-1"))["change_id"]
    redone = revert(agent, undone)["change_id"]

    assert f"Revert change {redone} first" in agent.refusal("change_revert", change_id=first).message
    revert(agent, redone)
    assert (revert(agent, first)["status"], web.contents()) == ("succeeded", web.originals)
