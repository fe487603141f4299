"""Containers, through the node's own docker client."""

from dataclasses import dataclass

from stardust_mcp.protocol.failures import Failed, InvalidParams
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import require_name
from stardust_mcp.remote.sections import sudo, without_sudo_warnings
from stardust_mcp.remote.shell import Script, sh
from stardust_mcp.remote.target import Target

ACTIONS = ("start", "stop", "restart", "pause", "unpause")

# Not `{{json .}}`, which makes the daemon measure every container's size.
_COLUMNS = r"{{.ID}}\t{{.Names}}\t{{.Image}}\t{{.State}}\t{{.Status}}"
_MAX_TABLE = 4 << 20


@dataclass(frozen=True)
class Container:
    id: str
    name: str
    image: str
    state: str
    status: str


def docker(target: Target, *words: str) -> Script:
    return sh(
        "{ command -v docker >/dev/null || { echo 'docker is not installed' >&2; exit 127; }; @sudo@ docker @words@; }",
        sudo=sudo(target),
        words=words,
    )


def list_containers(connector: Connector, target: Target, *, stopped: bool = True, timeout: float) -> list[Container]:
    script = docker(target, "ps", f"--all={str(stopped).lower()}", "--format", _COLUMNS)
    done = connector.run(target, script, timeout=timeout, max_bytes=_MAX_TABLE)
    if done.check(f"list containers on {target.name}").stdout.truncated:
        raise Failed(f"The list of containers on {target.name} is larger than {_MAX_TABLE >> 20} MiB.")
    return [Container(*row) for line in done.stdout.text.splitlines() if len(row := line.split("\t")) == 5]


def state(connector: Connector, target: Target, name: str, *, timeout: float) -> str:
    """Docker's own word: running, exited, paused, restarting, created or dead."""
    script = docker(target, "container", "inspect", "--format", "{{.State.Status}}", require_name("container", name))
    return connector.run(target, script, timeout=timeout).check(f"inspect {name} on {target.name}").stdout.text.strip()


def control(
    connector: Connector, target: Target, action: str, name: str, *, grace: int | None = None, timeout: float
) -> str:
    """Act on a container and return what was printed. The caller applies `require_mutations`."""
    done = connector.run(target, control_script(target, action, name, grace), timeout=timeout)
    done.check(f"{action} {name} on {target.name}")
    return without_sudo_warnings(done.stdout.text + done.stderr.text).strip()


def control_script(target: Target, action: str, name: str, grace: int | None = None) -> Script:
    """`grace` is how many seconds a stop or restart waits before it kills."""
    if action not in ACTIONS:
        raise InvalidParams(f"A container's action is one of {', '.join(ACTIONS)}.")
    wait = ["-t", str(grace)] if grace is not None and action in ("stop", "restart") else []
    return docker(target, action, *wait, require_name("container", name))
