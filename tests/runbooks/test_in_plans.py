import json

from stardust_mcp.access import approvals, principal
from stardust_mcp.audit.models import Entry
from stardust_mcp.core.actor import SYSTEM
from tests.runbooks.writing import write


def submit(agent, *steps):
    return agent.invoke("plan_submit", title="Mend it", steps=[{"action": a, "params": p} for a, p in steps])


def approve_and_wait(agent, plan):
    approvals.decide(principal.for_operator(SYSTEM), plan["approval_id"], approve=True)
    return agent.invoke("plan_get", plan_id=plan["plan_id"], timeout=120)


def test_a_plan_undoes_a_runbook_and_shows_its_secret_to_nobody(worker, web, agent, journal, admin_client, run):
    secret = {"phrase": {"type": "string", "pattern": r"\S+", "secret": True}}
    write(approval=True, params=secret, preview="echo $PARAM_PHRASE", undo=f"echo $PARAM_PHRASE >>{journal}")
    write("fail", script="false")
    plan = submit(agent, ("runbook_fix", {"phrase": "c0rrect-h0rse", "node_ids": ["web-1"]}), ("runbook_fail", {}))
    told = {"plan": plan, "page": admin_client.get(plan["url"]).text, "list": run("approval", "list").out}

    told["end"] = approve_and_wait(agent, plan)

    assert (told["end"]["steps"][0]["status"], journal.read_text()) == ("reverted", "c0rrect-h0rse\n")
    told |= {"afterwards": admin_client.get(plan["url"]).text, "audit": list(Entry.objects.values())}
    assert [name for name, shown in told.items() if "h0rse" in json.dumps(shown, default=str)] == []


def test_a_plan_is_stale_once_the_script_is_edited(worker, web, agent, journal):
    write(approval=True)
    plan = submit(agent, ("runbook_fix", {}))
    write(script=f"echo run >>{journal}")

    assert (approve_and_wait(agent, plan)["status"], journal.read_text()) == ("stale", "")
