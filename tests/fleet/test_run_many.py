import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from stardust_mcp.access import approvals
from stardust_mcp.access.principal import for_operator
from stardust_mcp.access.scope import Level
from stardust_mcp.core.actor import Actor, ActorKind
from stardust_mcp.dispatch import deadline
from stardust_mcp.fleet.fan_out import MAX_NODES
from tests.fleet.crowd import crowd
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import free_port

OVER_SSH = '[ -n "$SSH_ORIGINAL_COMMAND" ]'


@pytest.fixture
def agent(node):
    rows.local_node("web-2", tags=["Web"])
    rows.local_node("web-3", tags=["web", "eu"])
    return Agent(node.project, level="shell")


def outline(result):
    return [(group["node_names"], group["status"], group["exit_code"], group["reply"]) for group in result["results"]]


def test_identical_results_are_grouped_and_failures_come_first(agent):
    result = agent.invoke("node_run_many", tag="web", command=f"{OVER_SSH} && exit 4; echo same")
    assert outline(result) == [(["web-1"], "error", 4, ""), (["web-2", "web-3"], "done", 0, "same\n")]
    assert (result["total"], result["succeeded"]) == (3, 2)


def test_all_nodes_run_at_the_same_time(agent, logs):
    meet = f'mktemp {logs}/XXXXXX >/dev/null; until [ "$(ls {logs} | wc -l)" = 3 ]; do sleep 0.05; done'
    assert agent.invoke("node_run_many", project_id="shop", command=meet)["succeeded"] == 3


@pytest.mark.slow
def test_a_dead_node_and_a_slow_one_cost_only_their_own_results(agent, box):
    rows.ssh_node(box, "dead", port=free_port(), tags=["web"])
    agent.invoke("remote_exec", target="web-1", command="true")  # so that connecting takes none of the time
    slow_over_ssh = f"echo hi; ! {OVER_SSH} || sleep 18"  # would finish within the default time-out
    result = agent.invoke("node_run_many", tag="web", command=slow_over_ssh, timeout=6)
    assert outline(result) == [
        (["web-1"], "expired", None, "hi\n"),
        (["dead"], "error", None, ""),
        (["web-2", "web-3"], "done", 0, "hi\n"),
    ]
    assert [group["started"] for group in result["results"]] == [True, False, True]
    assert "Cannot reach dead" in result["results"][1]["message"]


def test_a_tag_is_matched_whole_and_skips_disabled_and_unseen_nodes(agent):
    rows.local_node("off", tags=["eu"], enable=False)
    rows.local_node("longer", tags=["eu-west"])
    rows.local_node("foreign", tags=["eu"], project=rows.project("other"))
    assert outline(agent.invoke("node_run_many", tag="EU", command="true")) == [(["web-3"], "done", 0, "")]


def test_a_node_that_is_named_twice_runs_once(agent, node, logs):
    agent.invoke("node_run_many", node_ids=[node.pk, "web-1", "WEB-1"], command=f"echo ran >>{logs}/runs")
    assert (logs / "runs").read_text() == "ran\n"


@pytest.mark.parametrize("choice", [{"tag": "web"}, {"node_ids": ["web-1", "theirs"]}])
def test_nothing_runs_unless_every_node_is_granted(agent, logs, choice):
    agent.grant(rows.local_node("theirs", tags=["web"], project=rows.project("other")), "operate")
    assert agent.refusal("node_run_many", command=f"touch {logs}/ran", **choice).kind == "forbidden"
    assert not (logs / "ran").exists()


def test_an_approval_does_not_cover_a_node_that_got_the_tag_later(agent):
    rows.local_node("protected", tags=["web"], approval=Level.SHELL)
    held = agent.refusal("node_run_many", tag="web", command="true")
    approvals.decide(for_operator(Actor(ActorKind.USER, "admin")), held.error["approval_id"], approve=True)
    rows.local_node("newcomer", tags=["web"])
    assert agent.refusal("node_run_many", tag="web", command="true").kind == "approval_required"


def test_no_choice_never_means_every_node(agent):
    assert agent.refusal("node_run_many", command="true").kind == "invalid_params"
    assert "No enabled node" in agent.refusal("node_run_many", command="true", tag=" ").message


def test_the_groups_share_the_cap_on_output(agent):
    result = agent.invoke("node_run_many", tag="web", command="echo $$; seq 9999", max_bytes=3000)
    assert sum(len(group["reply"]) for group in result["results"]) == 3000
    assert all(group["truncated"] and group["reply_bytes"] > 48000 for group in result["results"])


def test_too_many_nodes_are_refused(db):
    project = crowd(MAX_NODES + 1)[0].project
    refusal = Agent(project, level="shell").refusal("node_run_many", project_id=project.pk, command="true")
    assert f"More than {MAX_NODES}" in refusal.message


def test_authorizing_takes_as_many_queries_for_forty_nodes_as_for_two(db, monkeypatch):
    monkeypatch.setattr(deadline, "run", lambda _action, _call, _seconds, held, *_: held.close() or {})
    nodes, agent = crowd(40), Agent.with_everything()

    def queries(references):
        with CaptureQueriesContext(connection) as captured:
            agent.invoke("node_run_many", node_ids=references, command="true")
        return len(captured)

    assert queries([nodes[0].pk, nodes[1].pk]) == queries([n.pk for n in nodes]) == queries([n.name for n in nodes])
