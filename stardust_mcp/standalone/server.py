"""`stardust-mcp stdio`: the seven remote tools over stdio, with no Django and no database."""

from functools import partial

from stardust_mcp.standalone.connections import Connections
from stardust_mcp.standalone.host import RemoteHost
from stardust_mcp.standalone.prober import Prober
from stardust_mcp.standalone.session import Session
from stardust_mcp.standalone.sources import load_config
from stardust_mcp.standalone.stdio import Stdio, exit_on_signals, log


def main() -> int:
    stdio = Stdio.take_over()
    exit_on_signals()
    config = load_config()
    log(f"state file: {config.state_file}")
    log(f"targets: {', '.join(target.id for target in config.targets) or '(none)'}")
    for error in config.errors:
        log(f"config problem: {error}")
    connections = Connections(config)
    prober = Prober(config, connections)
    log("ready")
    try:
        prober.start()
        Session(stdio, partial(RemoteHost, config, connections, prober)).serve()
        prober.await_first_round()
    finally:
        prober.stop()
        connections.close()
    return 0
