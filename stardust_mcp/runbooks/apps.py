from django.apps import AppConfig


class RunbooksConfig(AppConfig):
    name = "stardust_mcp.runbooks"

    def ready(self) -> None:
        from stardust_mcp.jobs import handlers, reverts
        from stardust_mcp.runbooks.handler import RunbookHandler
        from stardust_mcp.runbooks.models import MODULE
        from stardust_mcp.runbooks.reverter import RunbookReverter

        handlers.register(RunbookHandler, MODULE)
        reverts.register(RunbookReverter, MODULE)
