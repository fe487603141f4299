"""What app_start, app_stop and app_restart share."""

from typing import Any, ClassVar

from actions._job import JobAction
from stardust_mcp.releases.public import DeploySet, Job, JobPreview, Step, nodes_of, preview_control
from stardust_mcp.sdk import App, Call, Need, Node, schema

APP_AND_ONE_OF_ITS_NODES = [
    Need(App, "app_id"),
    Need(Node, "node_id", within=lambda call: nodes_of(call.one(App))),
]


class Control(JobAction):
    kind: ClassVar[Job.Kind]

    module = "app"
    input_schema = schema.params(
        "app_id",
        app_id=schema.ref("app"),
        node_id=schema.ref("node, to act on that one only"),
        deploy_id=schema.ref("deploy set, to act on its installs only"),
        timeout=schema.timeout(0),
    )
    needs = [*APP_AND_ONE_OF_ITS_NODES, Need(DeploySet, "deploy_id", within=lambda call: call.one(App).deploys.all())]
    permissions = ["releases.change_deployset"]

    def preview(self, call: Call) -> JobPreview:
        return preview_control(self.kind, call.one(App), call.maybe(Node), call.maybe(DeploySet))

    def describe(self, job: Job) -> dict[str, Any]:
        described = super().describe(job)
        nodes = [
            {key: step[key] for key in ("node_id", "node_name", "status", "message")}
            for step in described["steps"]
            if step["step_type"] != Step.Kind.ROLLBACK
        ]
        return described | {"action": job.kind, "nodes": nodes}
