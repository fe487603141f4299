from actions.app._control import Control
from stardust_mcp.releases.public import Job


class AppStart(Control):
    """Start an app's stopped installs. They get the published config, and it waits until they are healthy. A job."""

    name = "app_start"
    kind = Job.Kind.START
