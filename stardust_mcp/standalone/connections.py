"""This process's connections to targets. Nothing is imported or created for them until one is needed."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from stardust_mcp.remote.config import Config
from stardust_mcp.remote.options import Options

if TYPE_CHECKING:
    from stardust_mcp.remote.connector import Connector


class Connections:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._options: Options | None = None
        self._creating = threading.Lock()

    def connector(self, cancel: threading.Event | None = None) -> "Connector":
        import tempfile

        from stardust_mcp.remote.connector import Connector

        with self._creating:
            # A folder of its own, so that closing these connections cannot cut off another server's.
            self._options = self._options or self._config.options(Path(tempfile.mkdtemp(prefix="stardust-")))
        return Connector(self._options, cancel=cancel)

    def close(self) -> None:
        if options := self._options:
            import shutil

            self.connector().close_masters()
            if options.shares_connections:
                shutil.rmtree(options.socket_folder(), ignore_errors=True)
            shutil.rmtree(options.runtime_dir, ignore_errors=True)
