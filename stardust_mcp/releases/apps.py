from importlib import import_module

from django.apps import AppConfig


class ReleasesConfig(AppConfig):
    name = "stardust_mcp.releases"

    def ready(self) -> None:
        import_module("stardust_mcp.releases.signals")
        from stardust_mcp.jobs import handlers, reverts
        from stardust_mcp.jobs.models import Job
        from stardust_mcp.releases.changes import REVERTER
        from stardust_mcp.releases.execution.handler import ReleaseHandler
        from stardust_mcp.releases.reverts import ReleaseReverter

        kind = Job.Kind
        builds_and_installs = (kind.BUILD, kind.PACKAGE, kind.INSTALL, kind.ROLLOUT, kind.ROLLBACK, kind.PIPELINE)
        handlers.register(ReleaseHandler, *builds_and_installs, *Job.APP_KINDS)
        reverts.register(ReleaseReverter, REVERTER)
