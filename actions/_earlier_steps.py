"""What a plan's step takes from the steps before it."""

from stardust_mcp.sdk import Call, EarlierStep


def config_steps(call: Call, app_id: int | None) -> list[EarlierStep]:
    changing = (step for step in call.earlier_steps if step.action in ("config_set", "config_rollback"))
    return [step for step in changing if step.params["app_id"] == app_id]


def version_to_ship(call: Call) -> tuple[str, int | None]:
    """The version's name, and the number of the step that builds it if the call names none.

    The name is empty for the newest version, and while that step has not run.
    """
    builds = [
        step
        for step in call.earlier_steps
        if step.action == "deploy_compile" and step.params["deploy_id"] == call.params["deploy_id"]
    ]
    if (named := call.params.get("version", "").strip()) or not builds:
        return named, None
    return builds[-1].result["version"] if builds[-1].result else "", builds[-1].number
