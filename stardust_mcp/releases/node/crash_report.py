"""What to tell people of an app that ended by itself: its exit code and its last lines."""

from contextlib import suppress

from stardust_mcp.protocol.failures import Failure
from stardust_mcp.releases.models import Launch
from stardust_mcp.releases.node import process, runners
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.output import cut
from stardust_mcp.remote.target import Target

LINES = 10
MAX_BYTES = 1000
_SECONDS = 15


def crash_report(connector: Connector, launch: Launch, target: Target, *, restarted: bool) -> str:
    """Masked. Either part is left out if the node cannot tell."""
    parts = []
    with suppress(Failure):
        code = connector.run(target, runners.controls(launch, target).exit_code, timeout=_SECONDS).stdout.text.strip()
        if code.isdecimal():
            parts.append(f"It ended with exit code {code[:10]}.")
    with suppress(Failure):
        count = 50 * LINES if restarted else LINES
        text = runners.read_log(connector, launch, target, lines=count, timeout=_SECONDS).text
        if restarted and process.ENDED in text:  # what follows is from the next start
            text = text.rpartition(process.ENDED)[0]
        if last := "\n".join(text.splitlines()[-LINES:]).strip():
            parts.append(f"Its last lines:\n{cut(last, MAX_BYTES, 'tail')}")
    return " ".join(parts)
