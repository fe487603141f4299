from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.releases.models.deploys import DeploySet, Pipeline, Restart, Runner, Version
from stardust_mcp.releases.models.installs import Install
from stardust_mcp.releases.models.jobs import History, Run
from stardust_mcp.releases.models.launch import Launch

__all__ = [
    "DeploySet",
    "History",
    "Install",
    "Job",
    "Launch",
    "Pipeline",
    "Restart",
    "Run",
    "Runner",
    "Step",
    "Version",
]
