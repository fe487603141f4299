"""System services, through systemd where it is running and through `service` elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass

from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import require_name
from stardust_mcp.remote.sections import ADMIN_PATH, sudo
from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Target

ACTIONS = ("start", "stop", "restart", "reload")

# Containers and WSL often have systemctl installed and no systemd behind it.
_CHOOSE_RUNNER = sh(
    """case $(systemctl is-system-running 2>/dev/null) in
  '' | offline | unknown) runner=sysvinit
    command -v service >/dev/null || { echo 'neither systemd nor a service command was found' >&2; exit 127; } ;;
  *) runner=systemctl ;;
esac"""
)
_STATUS = """echo "$runner"
for name in @names@; do
  if [ "$runner" = systemctl ]; then
    echo "$name" $(systemctl show --property=LoadState,ActiveState,SubState -- "$name")
  else
    said=$(@sudo@ service "$name" status 2>&1); code=$?
    case $said in
      sudo:*) [ "$code" = 0 ] || { echo "$said" >&2; exit 1; } ;;
      *'unrecognized service'* | *'does not exist'*) code=missing ;;
    esac
    echo "$name" "Exit=$code"
  fi
done"""
# The exit codes that LSB gives an init script's `status`.
_INIT_STATES = {
    "0": ("active", "running"),
    "1": ("failed", "dead"),
    "2": ("failed", "dead"),
    "3": ("inactive", "dead"),
    "missing": ("inactive", "not-found"),
}


@dataclass(frozen=True)
class Service:
    name: str
    active: str
    sub: str


@dataclass(frozen=True)
class ServiceReport:
    runner: str
    services: list[Service]


def status(connector: Connector, target: Target, names: Sequence[str], *, timeout: float) -> ServiceReport:
    done = connector.run(target, status_script(names, sudo(target)), timeout=timeout, max_bytes=1 << 20)
    return parse_status(done.check(f"read services on {target.name}").stdout.text.splitlines())


def control(connector: Connector, target: Target, action: str, name: str, *, timeout: float) -> str:
    """Start, stop, restart or reload, and return what was printed. The caller applies `require_mutations`."""
    done = connector.run(target, control_script(target, action, name), timeout=timeout)
    done.check(f"{action} {name} on {target.name}")
    return (done.stdout.text + done.stderr.text).strip()


def control_script(target: Target, action: str, name: str) -> Script:
    if action not in ACTIONS:
        raise InvalidParams(f"A service's action is one of {', '.join(ACTIONS)}.")
    command = sh(
        """if [ "$runner" = systemctl ]; then @sudo@ systemctl --no-ask-password @action@ -- @name@
else @sudo@ service @name@ @action@; fi""",
        sudo=sudo(target),
        action=action,
        name=require_name("service", name),
    )
    return join(ADMIN_PATH, _CHOOSE_RUNNER, command)


def status_script(names: Sequence[str], prefix: Script) -> Script:
    checked = [require_name("service", name) for name in names]
    return join(ADMIN_PATH, _CHOOSE_RUNNER, sh(_STATUS, names=checked, sudo=prefix))


def parse_status(lines: Sequence[str]) -> ServiceReport:
    runner, *rows = lines or [""]
    return ServiceReport(runner, [_service(*row.split()) for row in rows if row.strip()])


def _service(name: str, *pairs: str) -> Service:
    fields = dict(pair.partition("=")[::2] for pair in pairs)
    if "Exit" in fields:
        return Service(name, *_INIT_STATES.get(fields["Exit"], ("unknown", "unknown")))
    sub = "not-found" if fields.get("LoadState") == "not-found" else fields.get("SubState", "unknown")
    return Service(name, fields.get("ActiveState", "unknown"), sub)
