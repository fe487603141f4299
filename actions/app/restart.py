from actions.app._control import Control
from stardust_mcp.releases.public import Job
from stardust_mcp.sdk import Params


class AppRestart(Control):
    """Restart an app with its published config. Installs go one at a time, each once the last is healthy. If a new
    config is not healthy, they return to the config that they had. A job.
    """

    name = "app_restart"
    kind = Job.Kind.RESTART

    def repeats_after_revert(self, params: Params) -> bool:
        return True
