"""`stardust-mcp stdio`: the seven remote tools over stdio, with no Django and no database."""

import sys
from functools import partial

from stardust_mcp.standalone.connections import Connections
from stardust_mcp.standalone.host import RemoteHost
from stardust_mcp.standalone.prober import Prober
from stardust_mcp.standalone.session import Session
from stardust_mcp.standalone.sources import load_config
from stardust_mcp.standalone.stdio import Stdio, exit_on_signals, log

USAGE = """\
usage: stardust-mcp stdio

Serves the seven remote_* tools over MCP on stdin and stdout. It takes no arguments.
Its targets come from the first usable one of:

  DSH_WSX_CONFIG        JSON, such as {"targets": [{"host": "web-1", "user": "ops"}]}
  DSH_WSX_CONFIG_FILE   the path of such a file
  $DSH_HOME/remote-panel/config.resolved.json"""


def main() -> int:
    if {"-h", "--help"} & set(sys.argv[1:]):
        print(USAGE)
        return 0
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
