from typing import Any

from stardust_mcp.releases.public import DEPLOY_SEARCH_FIELDS, DeploySet, describe_deploy, with_summary
from stardust_mcp.sdk import (
    Action,
    Call,
    Level,
    Need,
    Params,
    Project,
    Result,
    Scope,
    containing,
    equal_to,
    filtered_out,
    schema,
)


class DeployList(Action):
    """List deploy sets: how an app is built, and the nodes that it runs on. `version` is the last one installed."""

    name = "deploy_list"
    module = "deploy"
    level = Level.READ
    input_schema = schema.paged(
        project_id=schema.ref("project"),
        keyword=schema.keyword("name, repository or remark"),
        category=schema.text("Exact category", minLength=1),
        enable=schema.boolean("Only the enabled, or only the disabled"),
    )
    needs = [Need(Project, "project_id")]

    def run(self, call: Call) -> Result:
        none = "No deploy set is in your scope. Only a grant on its project covers one."
        return call.page(_matching, describe_deploy, why_empty=lambda: filtered_out(call.visible(DeploySet)) or none)


def _matching(scope: Scope, params: Params) -> Any:
    return with_summary(DeploySet.restrict(scope)).filter(
        containing(params.get("keyword"), *DEPLOY_SEARCH_FIELDS),
        equal_to(
            app__project_id=params.get("project_id"),
            category__iexact=params.get("category"),
            enable=params.get("enable"),
        ),
    )
