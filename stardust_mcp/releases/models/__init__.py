from stardust_mcp.jobs.models import Job, Step
from stardust_mcp.releases.models.deploys import DeploySet, Pipeline, Runner, Version
from stardust_mcp.releases.models.installs import Install
from stardust_mcp.releases.models.jobs import History, Run

__all__ = ["DeploySet", "History", "Install", "Job", "Pipeline", "Run", "Runner", "Step", "Version"]
