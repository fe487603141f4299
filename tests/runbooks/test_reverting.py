from stardust_mcp.runbooks.models import Runbook
from tests.runbooks.writing import approve, statuses, write
from tests.support import rows
from tests.support.agent import Agent

ONE = {"node_ids": ["web-1"]}
WORD = {"word": {"type": "string", "pattern": r"\w+"}}


def test_a_revert_runs_the_undo_as_it_was_with_the_same_values_and_only_once(worker, web, agent, journal):
    write(params=WORD, undo=f"echo old $PARAM_WORD >>{journal}")
    change_id = agent.invoke("runbook_fix", word="hi", node_ids=["web-1", "web-2"])["change_id"]
    write(params={}, undo=f"echo new >>{journal}")
    (listed,) = (each for each in agent.invoke("recent_changes", node_id="web-1")["records"] if each["change_id"])
    assert (listed["change_id"], listed["revertible"], "fix: word=hi" in listed["summary"]) == (change_id, True, True)
    assert "echo old" in agent.invoke("change_revert", change_id=change_id, dry_run=True)["preview"][-1]["text"]
    assert Agent(web[0], level="operate").refusal("change_revert", change_id=change_id).kind == "forbidden"

    result = agent.invoke("change_revert", change_id=change_id)

    assert (result["status"], [node["node_name"] for node in result["nodes"]]) == ("succeeded", ["web-2", "web-1"])
    assert "reverted already" in agent.refusal("change_revert", change_id=change_id).message
    assert journal.read_text() == "old hi\n" * 2


def test_a_later_run_on_the_same_node_must_be_reverted_first(worker, web, agent):
    write(undo="true")
    first, second, _ = (agent.invoke("runbook_fix", node_ids=[n])["change_id"] for n in ("web-1", "web-1", "web-2"))

    assert agent.refusal("change_revert", change_id=first).error["change_id"] == second
    assert [agent.invoke("change_revert", change_id=each)["status"] for each in (second, first)] == ["succeeded"] * 2


def test_a_revert_that_failed_goes_on_where_it_stopped(worker, web, agent, journal):
    write(undo=f"echo >>{journal}; [ $(wc -l <{journal}) != 2 ]")
    change_id = agent.invoke("runbook_fix")["change_id"]

    failed, again = (agent.invoke("change_revert", change_id=change_id) for _ in range(2))

    assert statuses(failed) == ["succeeded", "failed", "skipped"]
    assert (again["status"], [node["node_name"] for node in again["nodes"]]) == ("succeeded", ["web-2", "web-1"])


def test_a_revert_is_held_and_refused_as_a_run_would_be_now(worker, web, agent, journal):
    write(undo=f"echo undo >>{journal}")
    change = {"change_id": agent.invoke("runbook_fix", **ONE)["change_id"]}

    write(level="shell")
    assert "needs level shell by now" in agent.refusal("change_revert", **change).message
    write(level="operate", enable=False)
    assert "is disabled" in agent.refusal("change_revert", **change).message
    Runbook.objects.update(enable=True, project=rows.project("other"))
    assert "moved to another project" in agent.refusal("change_revert", **change).message
    write(project="shop", approval=True)
    assert agent.invoke("change_revert", **change, dry_run=True)["dry_run"]
    assert journal.read_text() == ""

    approve(agent.refusal("change_revert", **change))
    assert (agent.invoke("change_revert", **change)["status"], journal.read_text()) == ("succeeded", "undo\n")


def test_a_reader_learns_neither_the_values_nor_the_output_of_a_run_at_shell(worker, web):
    write(level="shell", params=WORD, script="echo $PARAM_WORD", undo="true")
    ran = Agent(rows.project(), level="shell").invoke("runbook_fix", word="quagga", **ONE)
    operator = Agent(rows.project(), level="operate")

    told = [operator.invoke("change_get", change_id=ran["change_id"]), operator.invoke("recent_changes")]

    assert ("Runbook fix" in str(told), "quagga" in str(told)) == (True, False)
    assert operator.refusal("job_get", job_id=ran["job_id"]).kind == "forbidden"
    assert operator.refusal("change_revert", change_id=ran["change_id"]).kind == "forbidden"
