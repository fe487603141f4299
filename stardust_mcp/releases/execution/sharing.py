"""The parts of a step that look after a set's shared paths."""

from stardust_mcp.jobs.context import StepContext
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases.models import Install
from stardust_mcp.releases.node import shared_paths

MOVE_SECONDS = 3600  # a rename, unless shared/ is another file system


def link(context: StepContext, install: Install, release: str, running: str) -> None:
    launch, old_folder = install.configured, install.launch.folder
    if not (launch.shared_paths and release):
        return
    if running and old_folder != launch.folder:
        context.warn(
            f"On {install.node} the shared files stay in {old_folder}. They are not copied to {launch.folder}."
        )
        running = ""
    context.run(shared_paths.link(launch, release, running), "link the shared paths")


def move_while_stopped(context: StepContext, install: Install) -> None:
    """The files are reached through their link until this succeeds, so a failure does not keep the app down."""
    launch = install.configured
    if not launch.shared_paths:
        return
    try:
        context.run(shared_paths.move_out_of_releases(launch), "move shared files to shared/", timeout=MOVE_SECONDS)
    except Failed as failure:
        if context.cancelled.is_set():
            raise
        context.warn(f"Some shared files still lie in an old release, which is kept. {failure.message}")
