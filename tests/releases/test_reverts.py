import pytest

from stardust_mcp.changes.models import Change
from tests.changes.previews import preview_of
from tests.support.agent import Agent

pytestmark = [pytest.mark.usefixtures("worker")]


def revert(agent, job):
    return agent.invoke("change_revert", change_id=job["change_id"], timeout=120)


@pytest.mark.slow
def test_a_rollout_is_one_change_and_each_node_returns_to_its_own_version(open_shop, agent):
    shop = open_shop(2)
    deploy, first = {"deploy_id": shop.deploy.pk, "timeout": 120}, shop.ship(agent)
    shop.commit("two")
    agent.invoke("deploy_compile", **deploy)
    canary = agent.invoke("deploy_install", node_id="web-1", **deploy)
    commit = shop.commit("three")
    agent.invoke("deploy_compile", **deploy)
    preview = preview_of(agent, "deploy_rollout", **deploy)
    rollout = agent.invoke("deploy_rollout", **deploy)

    assert preview.revertible
    assert preview.parts[0].text == f"Commit {commit}\nEdition three"
    assert [line.rpartition(": ")[2] for line in preview.parts[1].text.splitlines()] == ["web-1", "web-2"]
    records = agent.invoke("recent_changes")["records"]
    assert [(each["change_id"], each["revertible"]) for each in records] == [
        *[(rollout["change_id"], True)] * 2,
        (canary["change_id"], True),
        *[(first["change_id"], False)] * 2,  # there was nothing before it
    ]
    diff = agent.invoke("change_get", change_id=canary["change_id"])["diff"]
    assert diff == f"-checkout: {first['version']}\n+checkout: {canary['version']}"
    refusal = agent.refusal("change_revert", change_id=canary["change_id"])
    assert f"version {rollout['version']} was installed there" in refusal.message
    assert Agent(shop.app, level="shell").refusal("change_get", change_id=rollout["change_id"]).kind == "forbidden"

    assert revert(agent, rollout)["status"] == "succeeded"
    assert shop.editions() == ["two", "one"]


@pytest.mark.slow
def test_a_stop_is_undone_only_where_it_stopped_something_and_a_restart_not_at_all(open_shop, agent):
    shop = open_shop(2)
    shop.ship(agent)
    owner, app = Agent(shop.app, level="operate"), {"app_id": shop.app.pk, "timeout": 120}
    one = owner.invoke("app_stop", node_id="web-1", **app)
    both = owner.invoke("app_stop", **app)

    assert revert(owner, both)["status"] == "succeeded"
    assert shop.editions() == [None, "one"]

    assert "A restart has no undo of its own." in preview_of(owner, "app_restart", **app).parts[-1].text
    restart = owner.invoke("app_restart", node_id="web-1", **app)
    assert "cannot be undone" in owner.refusal("change_revert", change_id=restart["change_id"]).message
    assert "it was started again" in owner.refusal("change_revert", change_id=one["change_id"]).message


@pytest.mark.slow
def test_a_pipeline_that_deploys_is_a_change_and_so_is_a_named_command(open_shop, agent):
    shop = open_shop()
    shop.ship(agent)
    shop.commit("two")
    shop.app.commands = {"greet": "echo hello"}
    shop.app.save()
    pipeline = shop.deploy.pipelines.create(name="ship", auto_deploy=True)

    run = agent.invoke("pipeline_trigger", pipeline_id=pipeline.pk, timeout=120)
    assert shop.editions() == ["two"]
    revert(agent, run)
    sent = agent.invoke("app_send_command", app_id=shop.app.pk, command="greet", args="a b", timeout=30)

    assert shop.editions() == ["one"]
    assert list(Change.objects.order_by("pk").values_list("kind", flat=True)) == [
        "rollout",
        "pipeline",
        "rollback",
        "command",
    ]
    on_app, on_nodes = Agent(shop.app, level="shell"), Agent(shop.app.project, level="shell")
    texts = [each.invoke("change_get", change_id=sent["change_id"])["diff"] for each in (on_app, on_nodes)]
    assert texts == ["", "echo hello 'a b'"]
