from stardust_mcp.releases.admin import deploys, jobs, pipelines, versions

__all__ = ["deploys", "jobs", "pipelines", "versions"]
