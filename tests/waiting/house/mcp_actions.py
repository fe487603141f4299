"""Actions that the tests of waiting add to their servers."""

import re
from pathlib import Path

from stardust_mcp.core.wakeups.subscriptions import subscriptions
from stardust_mcp.sdk import Action, Level, schema

_MANUAL = (Path(__file__).parents[3] / "docs/writing-an-action.md").read_text()
exec(next(code for code in re.findall(r"```python\n(.*?)```", _MANUAL, re.DOTALL) if "returns_wait" in code))


class HouseParked(Action):
    """Count the requests of this process that have looked, found nothing, and now wait to be woken."""

    name = "house_parked"
    module = "house"
    level = Level.READ
    input_schema = schema.params()

    def run(self, call):
        with subscriptions._lock:
            waiting = set().union(*subscriptions._by_topic.values())
        return {"parked": sum(bool(each.on_wake and not each.woken) for each in waiting), "open": len(waiting)}


class HouseWaitForFile(Action):
    """Wait in a thread, as an action written for 0.1 does, until `go` appears in a folder."""

    name = "house_wait_for_file"
    module = "house"
    level = Level.READ
    input_schema = schema.params("folder", folder=schema.text("Gets the file `begun`"), timeout=schema.timeout(600))

    def run(self, call):
        folder = Path(call.params["folder"])
        (folder / "begun").touch()
        return {"found": call.wait_until((folder / "go").exists)}
