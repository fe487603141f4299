from actions.app._control import Control
from stardust_mcp.releases.public import Job


class AppStart(Control):
    """Start an app's stopped installs with the published config, and wait until they are healthy. A job."""

    name = "app_start"
    kind = Job.Kind.START
