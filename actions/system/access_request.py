from dataclasses import replace

from actions.app._nodes import nodes_of_apps
from stardust_mcp.access.public import (
    MAX_WINDOW_MINUTES,
    WINDOW_DECISION_TIME,
    Approval,
    ApprovalRequest,
    ask_for_approval,
    load_principal,
)
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    App,
    Call,
    InvalidParams,
    Level,
    Need,
    Node,
    Params,
    Result,
    iso,
    schema,
)

_MAX_TARGETS = 100


class AccessRequest(Action):
    """Ask for some minutes without approvals. Name the nodes or apps with node_ids or app_ids. It is for an incident
    whose steps you cannot know yet; otherwise use plan_submit. It adds no rights. approval_get waits for the decision.
    """

    name = "access_request"
    module = "system"
    level = Level.OPERATE
    exempt_from_approval = True
    input_schema = schema.params(
        "minutes",
        "level",
        "reason",
        minutes=schema.integer("From the moment of approval", minimum=1, maximum=MAX_WINDOW_MINUTES),
        level=schema.choice("The highest that it covers", ["operate", "shell"]),
        reason=schema.text("The incident, and what you mean to do", minLength=1),
        node_ids={"type": "array", "items": schema.ref("node"), "minItems": 1, "maxItems": _MAX_TARGETS},
        app_ids={"type": "array", "items": schema.ref("app"), "minItems": 1, "maxItems": _MAX_TARGETS},
    )
    needs = [Need(Node, "node_ids"), Need(App, "app_ids")]

    def level_for(self, params: Params) -> Level:
        return Level[params["level"].upper()]

    def selectors(self, params: Params) -> list[str]:
        return []

    def affects(self, call: Call) -> AffectedResources:
        if call.params.keys().isdisjoint(["node_ids", "app_ids"]):
            raise InvalidParams("Name what the window is for, with node_ids or app_ids.", field="node_ids")
        return AffectedResources()

    def run(self, call: Call) -> Result:
        params = call.params
        request = ApprovalRequest(
            replace(call.auth, reason=params["reason"]),
            {name: value for name, value in params.items() if name != "reason"},
            replace(call.affected, touched=nodes_of_apps(call.many(App))),
            call.base_url,
            title=f"asks for {params['minutes']} minutes at level {params['level']} without approvals",
            lifetime=WINDOW_DECISION_TIME,
            window_minutes=params["minutes"],
        )
        window = ask_for_approval(load_principal(call.auth.actor), request)
        is_open = window.state == Approval.Status.APPROVED
        return {
            "approval_id": window.pk,
            "url": call.base_url + window.get_absolute_url(),
            "status": window.state,
            "expire_time": iso(window.expire_time),
            "message": "It is open until expire_time." if is_open else "A person must approve it at url.",
        }
