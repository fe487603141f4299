"""Plans that build, ship and restart a real app."""

import pytest

from tests.plans.site import NOTHING_FOUND, decide, finish, run, statuses, step, submit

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


def test_a_commit_pushed_after_the_preview_makes_the_plan_stale(open_shop, held_agent):
    shop = open_shop()
    held = submit(held_agent, BUILD, ROLLOUT)
    shop.commit("two")
    decide(held)

    plan = finish(held_agent, held)

    assert (plan["status"], shop.editions()) == ("stale", [None])
    assert "Step 1 (deploy_compile): This changed after the preview: commit." in plan["message"]
