"""Plans that build, ship and restart a real app."""

import pytest

from stardust_mcp.access import approvals
from stardust_mcp.fleet.models import Node
from stardust_mcp.releases.models import Install
from tests.plans.site import NOTHING_FOUND, decide, finish, run, statuses, step, submit
from tests.support.programs import free_port

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("worker")]

BUILD, ROLLOUT = step("deploy_compile", deploy_id="checkout"), step("deploy_rollout", deploy_id="checkout")
RESTART = step("app_restart", app_id="checkout")


def greeting(text):
    return step("config_set", app_id="checkout", configs={"GREETING": text}, publish=True)


def serving(shop):
    return [(answer["edition"], answer["environment"].get("GREETING")) for answer in shop.answers()]


def test_a_rollout_takes_what_the_plan_built_and_the_way_back_ends_with_the_old_config(open_shop, agent, held_agent):
    shop = open_shop()
    held = submit(held_agent, BUILD, greeting("hello"), ROLLOUT)
    assert "step 1" in held["steps"][2]["preview"]
    decide(held)
    assert statuses(finish(held_agent, held)) == ("succeeded", ["succeeded"] * 3)
    assert serving(shop) == [("one", "hello")]

    plan = run(agent, greeting("bad"), RESTART, NOTHING_FOUND)
    assert statuses(plan) == ("reverted", ["reverted", "reverted", "failed"])
    assert serving(shop) == [("one", "hello")]

    shop.commit("two")
    plan = run(agent, BUILD, greeting("bad"), ROLLOUT, NOTHING_FOUND)
    assert statuses(plan) == ("reverted", ["succeeded", "reverted", "reverted", "failed"])
    assert "Step 1 (deploy_compile) changed nothing that runs. A version that it built is kept." in plan["message"]
    assert serving(shop) == [("one", "hello")]


def test_a_plan_shows_a_refs_commit_and_goes_stale_once_that_moves(open_shop, held_agent):
    shop = open_shop(allowed_refs=["v*"])
    shop.git("tag", "v1")
    tagged, _ = shop.git("rev-parse", "HEAD"), shop.commit("two")
    held = submit(held_agent, step("deploy_compile", deploy_id="checkout", ref="v1"), ROLLOUT)
    (part, *_) = approvals.pending().get().previews["calls"][0]["parts"]
    assert (part["title"], part["text"]) == ("Ref v1", f"Commit {tagged}\nEdition one")
    shop.git("tag", "--force", "v1")
    decide(held)

    assert "changed after the preview: commit." in finish(held_agent, held)["message"]


def test_a_commit_pushed_after_the_preview_makes_the_plan_stale(open_shop, held_agent):
    shop = open_shop()
    held = submit(held_agent, BUILD, ROLLOUT)
    shop.commit("two")
    decide(held)

    plan = finish(held_agent, held)

    assert (plan["status"], shop.editions()) == ("stale", [None])
    assert "Step 1 (deploy_compile): This changed after the preview: commit." in plan["message"]


@pytest.mark.slow
def test_a_stop_that_fails_on_one_node_names_the_others(open_shop, agent):
    shop = open_shop(2)
    shop.ship(agent)
    down = Node.objects.create(name="down", project=shop.app.project, host="127.0.0.1", port=free_port())
    Install.objects.filter(pk=shop.installs[1].pk).update(node=down)

    plan = run(agent, step("app_stop", app_id="checkout"))

    assert (plan["status"], shop.editions()) == ("failed", [None, "one"])
    assert "Step 1 (app_stop) stays in effect on web-1." in plan["message"]
