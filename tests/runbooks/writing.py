import json

from stardust_mcp.access import approvals, principal
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.inventory import inventory_file
from stardust_mcp.inventory.apply import apply
from stardust_mcp.runbooks.models import Runbook


def write(name="fix", **keys):
    """Creates or edits a runbook, as an inventory does."""
    usual = {"project": "shop", "description": "Mends it", "run_on": {"tag": "web"}, "script": "true"}
    row = {"name": name} | ({} if Runbook.objects.filter(name=name).exists() else usual) | keys
    apply(SYSTEM, inventory_file.parse(json.dumps({"runbooks": [row]}).encode(), "a test", is_json=True))
    return Runbook.objects.get(name=name)


def statuses(result):
    return [node["status"] for node in result["nodes"]]


def outputs(result):
    return [node["output"] for node in result["nodes"]]


def approve(held):
    approvals.decide(principal.for_operator(SYSTEM), held.error["approval_id"], approve=True)
