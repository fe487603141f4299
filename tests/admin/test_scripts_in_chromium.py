"""What the admin's own scripts and styles do."""

import time

from playwright.sync_api import expect

from stardust_mcp.catalog.models import AppSecret
from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.releases.models import DeploySet
from tests.support import rows
from tests.support.agent import Agent
from tests.support.world import World

PHONE = {"width": 360, "height": 740}


def test_a_form_is_sent_once_however_often_its_button_is_pressed(page):
    page.goto(f"/admin/catalog/app/{rows.app().pk}/change/")
    sent = []
    page.route("**/issue-secret/", lambda route: (sent.append(route), time.sleep(0.5), route.continue_()))

    page.get_by_role("button", name="Issue a secret").evaluate(
        "button => { button.click(); setTimeout(() => button.click(), 100) }"
    )

    expect(page.locator("#secret")).to_be_visible()
    assert (len(sent), AppSecret.objects.count()) == (1, 1)


def test_the_export_takes_the_filters_as_they_are_typed(page):
    Agent(name="night-shift")
    page.goto("/admin/audit/entry/")
    page.get_by_label("Action or tool").fill("token_create")

    with page.expect_download() as download:
        page.get_by_text("Export JSON Lines").dispatch_event("click")

    (line,) = download.value.path().read_text().splitlines()
    assert "night-shift" in line


def test_a_jobs_steps_stay_as_they_were_left_while_it_runs_and_when_it_ends(page):
    World(Agent.with_everything())
    job = Job.objects.last()
    Job.objects.update(status=Job.Status.RUNNING)
    step, _ = (job.steps.create(kind="Build", batch=batch, status="Success", log="first") for batch in (1, 2))
    page.goto(f"/admin/releases/job/{job.pk}/change/")
    page.locator(f"#step-{step.pk} summary").click()

    for text, status in (("second", Job.Status.RUNNING), ("third", Job.Status.FAILED)):
        Step.objects.update(log=text)
        Job.objects.update(status=status)
        expect(page.locator(f"#step-{step.pk}")).to_contain_text(text)
        page.wait_for_load_state()
        assert page.locator(f"#step-{step.pk} pre").is_visible()


def test_on_a_phone_errors_and_columns_are_in_view_and_no_script_fails(page):
    World(Agent.with_everything())
    errors, deploy = [], f"/admin/releases/deployset/{DeploySet.objects.last().pk}/"
    page.on("pageerror", lambda error: errors.append(f"{page.url}: {error}"))
    page.set_viewport_size(PHONE)
    beyond = "cells => cells.filter(cell => cell.getBoundingClientRect().right > innerWidth).length"

    for url in ("/admin/fleet/node/import/", f"{deploy}upload/"):
        page.goto(url)
        page.set_input_files("[type=file]", __file__)
    for url in ("/admin/audit/entry/", f"{deploy}change/"):
        page.goto(url)
        if page.locator(".sd-table td").evaluate_all(beyond):
            errors.append(f"{url}: cells are out of view")
    page.fill("[name=health_timeout]", "0")
    page.press("[name=health_timeout]", "Enter")

    assert errors == []
    expect(page.get_by_text("greater than or equal to 1")).to_be_in_viewport()
