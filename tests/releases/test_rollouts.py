import os
import shutil
from pathlib import Path

import pytest

from stardust_mcp.fleet.models import Node
from stardust_mcp.jobs import runner
from stardust_mcp.releases.models import Install, Job, Pipeline
from tests.releases.calls import control, finish, publish, reported, roll_out, steps, upload
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually, require
from tests.support.sshd import Sshd


def test_a_dry_run_shows_a_canary_then_batches_and_submits_nothing(open_shop, agent):
    upload(open_shop(4), "one")

    plan = roll_out(agent, dry_run=True, batch_size=2)["plan"]

    assert [(row["node_name"], row["batch"], row["to_version"]) for row in plan] == [
        ("web-1", 0, "1"),
        ("web-2", 1, "1"),
        ("web-3", 1, "1"),
        ("web-4", 2, "1"),
    ]
    assert not Job.objects.exists()


@pytest.mark.slow
def test_after_a_failure_each_node_returns_to_its_own_version_and_config(open_shop, worker, agent):
    shop = open_shop(3)
    upload(shop, "one")
    roll_out(agent, batch_size=2)
    publish(agent, COLOUR="red")
    upload(shop, "two")
    agent.invoke("deploy_install", deploy_id="checkout", node_id="web-1", timeout=120)
    publish(agent, COLOUR="blue")
    upload(shop, "three", sick_on=[shop.installs[1]])
    untouched = shop.answers()[2]["pid"]

    job = roll_out(agent)

    assert job["status"] == "rolled_back"
    assert "web-2" in job["message"]
    assert "edition three listens" in job["log"]
    assert steps(job)[2:] == [
        ("Deploy", "web-3", "Skipped"),
        ("Rollback", "web-2", "Success"),
        ("Rollback", "web-1", "Success"),
    ]
    answers = shop.answers()
    assert [(each["edition"], each["environment"].get("COLOUR")) for each in answers] == [
        ("two", "red"),
        ("one", None),
        ("one", None),
    ]
    assert answers[2]["pid"] == untouched
    assert reported(agent, "version", "previous_version", "config_version") == [("2", "1", 1), *[("1", None, 0)] * 2]


@pytest.mark.slow
def test_a_rollback_that_fails_is_reported_as_that_and_people_are_told(shop, worker, agent, monkeypatch):
    upload(shop, "one")
    roll_out(agent)
    (Path(shop.installs[0].directory) / "current/server.py").unlink()
    upload(shop, "two", sick_on=shop.installs)
    told = []
    monkeypatch.setattr(runner, "notify", lambda title, _body, _projects: told.append(title))

    job = roll_out(agent)

    assert job["status"] == "rollback_failed"
    assert reported(agent) == [("1", "stopped")]
    assert told == [f"Rollout {job['job_id']} of checkout: rollback failed"]


def test_a_first_install_that_fails_leaves_nothing_running(open_shop, worker, agent):
    shop = open_shop(health_check="echo no database; false", health_timeout=1)
    upload(shop, "one")

    job = roll_out(agent)

    assert job["status"] == "failed"
    assert "not healthy on web-1 within 1 s. The health check failed: no database." in job["message"]
    assert shop.editions() == [None]
    assert not Path(shop.installs[0].directory, "current").is_symlink()
    assert reported(agent) == [(None, "empty")]
    assert agent.invoke("app_search_service")["total"] == 0
    assert control(agent, "start")["message"] == "No version is installed there."


def test_rollback_returns_each_target_to_its_previous_version_and_history_names_the_token(shop, worker, agent):
    upload(shop, "one")
    assert "no previous version" in agent.refusal("deploy_rollback", deploy_id="checkout").message
    roll_out(agent)
    upload(shop, "two")
    roll_out(agent)

    assert agent.invoke("deploy_rollback", deploy_id="checkout", timeout=120)["status"] == "succeeded"

    assert shop.editions() == ["one"]
    assert agent.invoke("deploy_list")["records"][0]["version"] == "1"
    history = agent.invoke("deploy_list_history", deploy_id="checkout", node_id="web-1")["records"]
    assert [(row["action"], row["version"], row["token_name"]) for row in history] == [
        ("rollback", "1", "shipper"),
        ("install", "2", "shipper"),
        ("install", "1", "shipper"),
    ]


def test_five_releases_stay_and_other_files_are_left_alone(shop, worker, agent):
    releases = Path(shop.installs[0].directory, "releases")
    for name in ("notes", *(f"old{number}-{'0' * 12}" for number in range(7))):
        (releases / name).mkdir(parents=True)
    version = upload(shop, "one")

    roll_out(agent)

    kept = {path.name for path in releases.iterdir()}
    assert len(kept - {"notes"}) == 5
    assert {"notes", version.release} <= kept


@pytest.mark.parametrize(("damage", "said"), [(lambda path: path.write_text("x"), "SHA-256"), (Path.unlink, "missing")])
def test_an_archive_damaged_in_storage_changes_nothing(shop, worker, agent, damage, said):
    upload(shop, "one")
    roll_out(agent)
    before = shop.answers()
    damage(Path(upload(shop, "two").archive.path))

    job = roll_out(agent)

    assert (job["status"], shop.answers()) == ("failed", before)
    assert said in job["message"]


@pytest.mark.slow
def test_a_node_that_cannot_be_reached_fails_the_rollout_and_the_canary_goes_back(open_shop, worker, agent, tmp_path):
    with Sshd(tmp_path / "sshd") as sshd:
        shop = open_shop([rows.local_node("web-1"), rows.ssh_node(sshd, "web-2")])
        upload(shop, "one")
        roll_out(agent)
    upload(shop, "two")

    assert roll_out(agent)["status"] == "rolled_back"

    assert shop.editions() == ["one", "one"]
    assert reported(agent) == [("1", "healthy"), ("1", "unknown")]


@pytest.mark.slow
@pytest.mark.parametrize("blow", ["cancel", "revoke"])
def test_a_rollout_that_is_stopped_half_way_goes_no_further_and_is_undone(open_shop, worker, agent, tmp_path, blow):
    shop = open_shop(2)
    upload(shop, "one")
    roll_out(agent)
    upload(shop, "two")
    gate = tmp_path / "gate"
    shop.configure(health_check=f"grep -q one edition || [ -e {gate} ]")
    watcher = Agent(rows.project(), level="operate")
    job = roll_out(agent, timeout=0)
    eventually(lambda: shop.editions()[0] == "two")

    if blow == "cancel":
        assert watcher.invoke("job_cancel", job_id=job["job_id"])["cancelled"]
    else:
        agent.token.grants.all().delete()
        gate.touch()

    ended = finish(watcher, job)
    assert ended["status"] == {"cancel": "cancelled", "revoke": "rolled_back"}[blow]
    assert shop.editions() == ["one", "one"]
    assert "edition two" not in Path(shop.installs[1].directory, "app.log").read_text()


def test_the_default_version_is_the_newest_enabled_and_others_are_refused_by_name(shop, agent):
    assert "deploy_compile" in agent.refusal("deploy_rollout", deploy_id="checkout").message
    upload(shop, "one")
    withdrawn = upload(shop, "two")
    withdrawn.enable = False
    withdrawn.save()

    assert roll_out(agent, dry_run=True)["version"] == "1"
    assert agent.refusal("deploy_rollout", deploy_id="checkout", version="2").message == "Version 2 is disabled."
    assert "The newest: 1." in agent.refusal("deploy_rollout", deploy_id="checkout", version="9").message


def test_a_folder_called_current_is_not_overwritten(shop, worker, agent):
    upload(shop, "one")
    theirs = shutil.copytree(shop.repository, Path(shop.installs[0].directory, "current"))

    assert "is not a link" in roll_out(agent)["message"]
    assert (theirs / "server.py").exists()


def test_a_job_names_each_target_that_it_leaves_out(open_shop, agent):
    shop = open_shop(4)
    old, new = upload(shop, "one"), upload(shop, "two")
    Install.objects.update(version=new)
    Install.objects.filter(node__name="web-1").update(previous_version=old)
    Install.objects.filter(node__name="web-3").update(enable=False)
    Node.objects.filter(name="web-4").update(enable=False)
    disabled = [
        "Skipped checkout on web-3: the target is disabled.",
        "Skipped checkout on web-4: the node is disabled.",
    ]

    assert control(agent, "stop", timeout=0)["warnings"] == disabled
    assert control(agent, "stop", node_id="web-1", timeout=0)["warnings"] == []
    assert roll_out(agent, dry_run=True)["warnings"] == disabled
    assert agent.invoke("deploy_rollback", deploy_id="checkout")["warnings"] == [
        "Skipped checkout on web-2: it has no previous version.",
        *disabled,
    ]


@pytest.mark.slow
def test_a_rollback_during_a_rollout_ends_with_the_version_before_it_on_all(open_shop, worker, agent, tmp_path):
    gate = tmp_path / "gate"
    shop = open_shop(2, health_check=f"case $(cat edition):$PWD in two:*/web-2/*) [ -e {gate} ] ;; esac")
    for edition in ("zero", "one"):
        upload(shop, edition)
        roll_out(agent)
    upload(shop, "two")
    roll_out(agent, timeout=0)
    eventually(lambda: shop.editions() == ["two", "two"])

    rollback = agent.invoke("deploy_rollback", deploy_id="checkout")
    gate.touch()

    assert finish(agent, rollback)["status"] == "succeeded"
    assert eventually(lambda: all(shop.editions()) and shop.editions()) == ["one", "one"]


@pytest.mark.slow
def test_a_run_says_that_it_started_an_app_which_was_stopped_on_purpose(shop, worker, agent):
    Pipeline.objects.create(name="main", deploy=shop.deploy, auto_deploy=True)
    assert agent.invoke("pipeline_trigger", pipeline_id="main", timeout=120)["message"] == ""
    control(agent, "stop")

    run = agent.invoke("pipeline_trigger", pipeline_id="main", timeout=120)

    assert (run["status"], run["message"]) == ("Success", "It had been stopped on purpose on web-1, and was started.")


@pytest.mark.slow
def test_an_old_release_that_cannot_be_removed_is_a_warning(shop, worker, agent, tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("Only root can make a folder that another user owns.")
    (tmp_path / "bin").mkdir()
    for name in ("rm", "chmod"):  # as for a user who is not root
        script = f'#!/bin/sh\nexec {require("setpriv")} --bounding-set=-dac_override,-fowner {require(name)} "$@"'
        (tmp_path / "bin" / name).write_text(script)
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    releases = Path(shop.installs[0].directory, "releases")
    for number in range(6):
        (cache := releases / f"old{number}-{'0' * 12}/cache").mkdir(parents=True)
        (cache / "file").touch()
        os.chown(cache, 65534, 65534)
    upload(shop, "one")

    job = roll_out(agent)

    assert (job["status"], shop.editions()) == ("succeeded", ["one"])
    assert "Some old releases on web-1 could not be removed" in job["message"]
    assert len(list(releases.glob("[!.]*"))) == 5  # what is half removed no longer passes for a release
