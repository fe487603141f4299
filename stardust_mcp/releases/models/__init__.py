from stardust_mcp.releases.models.deploys import DeploySet, Pipeline, Runner, Version
from stardust_mcp.releases.models.installs import Install
from stardust_mcp.releases.models.jobs import History, Job, Run, Step

__all__ = ["DeploySet", "History", "Install", "Job", "Pipeline", "Run", "Runner", "Step", "Version"]
