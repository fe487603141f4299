"""A deploy set is edited or deleted while its app runs."""

from importlib import import_module
from pathlib import Path

import pytest
from django.apps import apps

from stardust_mcp.releases.models import DeploySet, Install, Job
from tests.releases.calls import control, reported, roll_out, upload
from tests.support import rows
from tests.support.programs import free_port

SETS = "/admin/releases/deployset"


@pytest.fixture
def running(shop, worker, agent):
    upload(shop, "one")
    assert roll_out(agent)["status"] == "succeeded"
    return shop


@pytest.fixture
def started(shop):
    """Only as far as the database knows."""
    Install.objects.update(should_run=True)
    upgrade = import_module("stardust_mcp.releases.migrations.0006_record_how_installs_started")
    upgrade.take_over_running_apps(apps, None)
    return shop


def save_target(admin_client, shop, **changes):
    """Posts the set's form as a browser would."""
    url = f"{SETS}/{shop.deploy.pk}/change/"
    page = admin_client.get(url).context
    formset = page["inline_admin_formsets"][0].formset
    fields = [field for form in (page["adminform"].form, formset.management_form, *formset.forms) for field in form]
    posted = {field.html_name: field.value() for field in fields if field.value() not in (None, False)}
    return admin_client.post(url, posted | {f"installs-0-{name}": new for name, new in changes.items()}, follow=True)


@pytest.mark.slow
def test_an_app_is_stopped_the_way_it_was_started(running, agent, tmp_path):
    Install.objects.update(directory=tmp_path / "elsewhere")
    running.configure(runner="command", stop_command="true", status_command="false")

    assert "keeps its old runner, directory until it is restarted" in control(agent, "start")["message"]
    assert reported(agent, "state", "pending_changes") == [("healthy", ["runner", "directory"])]
    assert control(agent, "stop")["nodes"][0]["message"] == "Stopped."
    assert running.editions() == [None]


@pytest.mark.slow
def test_the_way_back_has_the_old_command_port_and_health_check(running, agent):
    port = running.installs[0].port
    Install.objects.update(port=free_port())
    running.configure(start_command="./new-in-two", health_check="false", health_timeout=1)
    upload(running, "two")

    assert roll_out(agent)["status"] == "rolled_back"

    assert running.editions() == ["one"]
    assert reported(agent, "version", "state", "port") == [("1", "healthy", port)]


@pytest.mark.slow
def test_a_restart_takes_the_release_along_into_a_new_directory(running, agent):
    running.installs[0].directory = moved = str(running.folder / "moved")
    Install.objects.update(directory=moved)

    assert control(agent, "restart")["status"] == "succeeded"

    assert Path(running.answers()[0]["environment"]["PWD"]).is_relative_to(moved)
    assert reported(agent, "version", "previous_version", "pending_changes") == [("1", None, [])]


def test_the_upgrade_takes_over_a_running_app_before_any_edit(started):
    before = Install.objects.get().configured

    started.configure(start_command="./other", runner="systemd", unit="web")

    assert Install.objects.get().launch == before


def test_deleting_a_set_offers_to_stop_its_app_first(started, admin_client):
    home = f"{SETS}/{started.deploy.pk}"

    page = admin_client.post(f"{home}/delete/", {"post": "yes"})
    admin_client.post(f"{SETS}/", {"action": "delete_selected", "_selected_action": started.deploy.pk, "post": "yes"})

    assert DeploySet.objects.exists()
    assert "checkout on web-1 has not been stopped" in page.text
    assert f'action="{home}/stop/"' in page.text


@pytest.mark.slow
def test_once_it_is_stopped_a_set_can_be_deleted(running, admin_client, agent):
    control(agent, "stop")

    admin_client.post(f"{SETS}/{running.deploy.pk}/delete/", {"post": "yes"})

    assert (DeploySet.objects.exists(), running.editions()) == (False, [None])


def test_a_target_whose_app_runs_is_neither_removed_nor_pointed_at_another_node(started, admin_client):
    assert "has not been stopped" in save_target(admin_client, started, DELETE="on").text
    assert "It is in use on web-1" in save_target(admin_client, started, node=rows.local_node("web-2").pk).text
    assert Install.objects.get().node.name == "web-1"


def test_a_disabled_target_can_be_removed_and_the_page_says_what_was_left(started, admin_client):
    save_target(admin_client, started, enable="")

    assert "was not stopped, and may still run" in save_target(admin_client, started, DELETE="on").text
    assert not Install.objects.exists()


def test_a_target_is_not_removed_during_a_job(shop, admin_client, agent):
    upload(shop, "one")
    job = roll_out(agent, timeout=0)
    Job.objects.update(status="running")

    assert f"Rollout {job['job_id']} is at work on" in save_target(admin_client, shop, DELETE="on").text
    assert Install.objects.exists()
