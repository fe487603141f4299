from django.apps import AppConfig


class FileEditsConfig(AppConfig):
    name = "stardust_mcp.file_edits"

    def ready(self) -> None:
        from stardust_mcp.file_edits.handler import FileHandler
        from stardust_mcp.file_edits.node_edits import REVERTER
        from stardust_mcp.file_edits.previews import HANDLER
        from stardust_mcp.file_edits.reverts import FileReverter
        from stardust_mcp.jobs import handlers, reverts

        handlers.register(FileHandler, HANDLER)
        reverts.register(FileReverter, REVERTER)
