from actions.app._control import Control
from stardust_mcp.releases.public import Job
from stardust_mcp.sdk import Params


class AppStop(Control):
    """Stop every install of an app, or the one on a node. It leaves service discovery first. A job."""

    name = "app_stop"
    kind = Job.Kind.STOP

    def is_urgent(self, params: Params) -> bool:
        return True
