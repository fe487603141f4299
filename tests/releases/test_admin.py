import hashlib

import pytest
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from stardust_mcp.audit.models import Entry
from stardust_mcp.releases.models import DeploySet, Install, Job, Pipeline, Version
from tests.releases.archive_files import tar
from tests.releases.calls import ended, upload
from tests.support import rows

SETS = "/admin/releases/deployset"


def test_a_person_builds_watches_the_live_log_rolls_out_and_rolls_back(shop, page, worker, tmp_path):
    gate = tmp_path / "gate"
    shop.configure(build_command=f"echo '<b>compiling</b>'; until [ -e {gate} ]; do sleep 0.1; done")
    upload(shop, "uploaded")
    page.on("dialog", lambda dialog: dialog.accept())

    def press(role, name):
        page.goto(f"{SETS}/{shop.deploy.pk}/change/")
        page.locator(".sd-controls").get_by_role(role, name=name, exact=True).click()

    def succeeds():
        expect(page.locator(".sd-facts")).to_contain_text("succeeded")
        expect(page.get_by_role("button", name="Cancel")).to_have_count(0)

    press("button", "Build")
    expect(page.locator(".sd-output")).to_contain_text("<b>compiling</b>")
    expect(page.locator(".sd-facts")).to_contain_text("running")
    gate.touch()
    succeeds()

    for label, edition in ("1: uploaded", "uploaded"), ("2: Edition one", "one"):
        press("link", "Roll out")
        page.select_option("[name=version]", label=label)
        page.get_by_role("button", name="Roll out").click()
        succeeds()
        assert shop.editions() == [edition]

    press("button", "Roll back")
    succeeds()
    page.goto(f"{SETS}/{shop.deploy.pk}/change/")
    expect(page.locator("#overview tr", has_text="web-1")).to_contain_text("healthy12")
    assert Entry.objects.filter(action="deploy_rollback", actor_name="admin").exists()


def test_an_upload_is_stored_and_can_be_downloaded_and_a_bad_one_says_why(shop, admin_client):
    def post(content):
        return admin_client.post(f"{SETS}/{shop.deploy.pk}/upload/", {"archive": SimpleUploadedFile("a.tgz", content)})

    assert "leads outside the release folder" in post(tar(("../x", "")).read()).text
    content = tar(("a", "text")).read()
    assert post(content).status_code == 302

    version = Version.objects.get()
    assert (version.created_by, version.sha256) == ("admin", hashlib.sha256(content).hexdigest())
    assert b"".join(admin_client.get(f"/admin/releases/version/{version.pk}/download/")) == content


def test_a_set_is_added_with_its_targets_and_commands_lose_the_browsers_line_ends(admin_client):
    form = {
        "name": "checkout",
        "app": rows.app().pk,
        "branch": "main",
        "runner": "process",
        "enable": "on",
        "build_timeout": 60,
        "health_timeout": 30,
        "start_command": "cd web\r\n./run",
        "installs-TOTAL_FORMS": 1,
        "installs-INITIAL_FORMS": 0,
        "installs-0-node": rows.local_node().pk,
    }
    assert "Give one here or on the deploy set." in admin_client.post(f"{SETS}/add/", form).text
    assert admin_client.post(f"{SETS}/add/", form | {"app": ""}).status_code == 200

    assert admin_client.post(f"{SETS}/add/", form | {"directory": "/srv/checkout"}).status_code == 302
    launch = Install.objects.get().configured
    assert (launch.start_command, launch.folder) == ("cd web\n./run", "/srv/checkout")


def test_a_person_runs_a_pipeline(shop, admin_client, worker, agent):
    pipeline = Pipeline.objects.create(name="main", deploy=shop.deploy, auto_deploy=True)

    pressed = admin_client.post(f"/admin/releases/pipeline/{pipeline.pk}/run/")

    run_id = Job.objects.get().pk
    assert pressed.url == f"/admin/releases/run/{run_id}/change/"
    run = ended(agent, run_id)
    assert (run["status"], run["trigger_source"], shop.editions()) == ("Success", "admin", ["one"])


def test_a_webhook_secret_is_shown_once(shop, admin_client):
    pipeline = Pipeline.objects.create(name="main", deploy=shop.deploy)
    home = f"/admin/releases/pipeline/{pipeline.pk}"

    shown = admin_client.post(f"{home}/new-secret/").text

    pipeline.refresh_from_db()
    assert pipeline.secret in shown
    assert pipeline.secret not in admin_client.get(f"{home}/change/").text


def test_a_set_can_be_deleted_with_all_it_has_but_not_under_a_running_job(shop, admin_client):
    Install.objects.update(version=upload(shop, "one"))
    admin_client.post(f"{SETS}/{shop.deploy.pk}/build/")
    Job.objects.update(status="running")
    assert admin_client.post(f"{SETS}/{shop.deploy.pk}/delete/", {"post": "yes"}).status_code == 403

    Job.objects.update(status="failed")
    admin_client.post(f"{SETS}/{shop.deploy.pk}/delete/", {"post": "yes"})
    assert not DeploySet.objects.exists()


def test_a_dry_run_names_the_migration_and_submits_nothing(shop, admin_client):
    shop.configure(release_command="true")
    upload(shop, "one")
    form = {"version": Version.objects.get().pk, "batch_size": 1, "dry_run": ""}

    page = admin_client.post(f"{SETS}/{shop.deploy.pk}/roll-out/", form).content.decode()

    assert "Runs once on web-1" in page
    assert "web-1: 1 in place of nothing" in page
    assert not Job.objects.exists()


def test_no_set_takes_another_ones_alternate_port(shop):
    shop.configure(alternate_port=8081)
    other = DeploySet.objects.create(name="other", app=shop.app, port=8081, directory="/srv/other")

    with pytest.raises(ValidationError, match="checkout uses port 8081"):
        Install(deploy=other, node=shop.installs[0].node).clean()
