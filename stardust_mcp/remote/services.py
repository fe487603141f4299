"""System services, through systemd where it is running and through `service` elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass

from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import require_name
from stardust_mcp.remote.sections import ADMIN_PATH, SUDO_WARNING, sudo, without_sudo_warnings
from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Target

ACTIONS = ("start", "stop", "restart", "reload")

# Containers and WSL often have systemctl installed and no systemd behind it. A systemd that runs may still not answer,
# as to a user without D-Bus: `service` would then only ask it again, and its failure would be taken for the unit's.
# Root needs no D-Bus, so such a user reads through sudo if the target has it.
_CHOOSE_RUNNER = """runner=systemctl hung= reader=
state=$(@limit@ systemctl is-system-running 2>/dev/null)
case $?:$state in
  137:*) hung=yes ;;
  *:offline) runner=sysvinit ;;
  *: | *:unknown) if [ -d /run/systemd/system ]; then reader=@sudo_words@; else runner=sysvinit; fi ;;
esac
[ "$runner" = systemctl ] || command -v service >/dev/null ||
  { echo 'neither systemd nor a service command was found' >&2; exit 127; }
show() { [ "$hung" ] || @limit@ $reader systemctl show "--property=$1" "$2"; }"""
_STATUS = """echo "$runner"
for name in @names@; do
  if [ "$runner" = systemctl ]; then
    echo "$name" $(show LoadState,ActiveState,SubState,MainPID "$name")
  else
    said=$(@limit@ @sudo@ service "$name" status 2>&1); code=$?
    said=$(printf '%s\\n' "$said" | grep -v -E @warning@)
    case $code:$said in
      1:sudo:*) echo "$said" >&2; exit 1 ;;
      *'unrecognized service'* | *'does not exist'*) code=missing ;;
    esac
    echo "$name" "Exit=$code"
  fi
done"""
# sudoers compares words literally, so sudo gets those that a person would type. The longer form is for rules that were
# written for version 0.1.0.
_SYSTEMCTL_BY_SUDO = """said=$(LC_ALL=C sudo -n systemctl "$1" "$2" 2>&1); code=$?
case $code:$said in
  1:*'password is required') sudo -n systemctl --no-ask-password "$1" -- "$2" ;;
  *) echo "$said" >&2; return "$code" ;;
esac"""
# A unit that has reached its start limit is not even run until `reset-failed`. One that was run is not run again.
_START = """last_run=$(show InvocationID @name@ 2>/dev/null)
refusal=$(control @action@ @name@ 2>&1) && { echo "$refusal"; exit; }
case $refusal in *'Job for'*)
  if [ "$(show InvocationID @name@) $(show ActiveState @name@)" = "$last_run ActiveState=failed" ]; then
    control reset-failed @name@ && control @action@ @name@; exit
  fi ;;
esac
echo "$refusal" >&2; exit 1"""
_NOTHING = sh("")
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


def status(connector: Connector, target: Target, names: Sequence[str], *, timeout: float) -> tuple[ServiceReport, str]:
    """The report, and what the node complained of."""
    done = connector.run(target, status_script(names, sudo=sudo(target)), timeout=timeout, max_bytes=1 << 20)
    report = parse_status(done.check(f"read services on {target.name}").stdout.text.splitlines())
    return report, done.stderr.text.strip()[-500:]


def control(connector: Connector, target: Target, action: str, name: str, *, timeout: float) -> str:
    """Start, stop, restart or reload, and return what was printed. The caller applies `require_mutations`."""
    done = connector.run(target, control_script(target, action, name), timeout=timeout)
    done.check(f"{action} {name} on {target.name}")
    return without_sudo_warnings(done.stdout.text + done.stderr.text).strip()


def control_script(target: Target, action: str, name: str) -> Script:
    if action not in ACTIONS:
        raise InvalidParams(f"A service's action is one of {', '.join(ACTIONS)}.")
    words = {"action": action, "name": require_name("service", name)}
    command = sh(
        """[ "$runner" = systemctl ] || { @sudo@ service @name@ @action@; exit; }
control() {
@systemctl@
}
@act@""",
        sudo=sudo(target),
        systemctl=sh(_SYSTEMCTL_BY_SUDO if target.sudo else 'systemctl --no-ask-password "$1" "$2"'),
        act=sh(_START if action in ("start", "restart") else "control @action@ @name@", **words),
        **words,
    )
    return sh("(@script@\n)", script=join(_choose_runner(sudo(target), _NOTHING), command))


def status_script(names: Sequence[str], *, sudo: Script = _NOTHING, limit: Script = _NOTHING) -> Script:
    """Prints the runner, then each name with its properties. `limit` is a prefix that bounds a command's time."""
    checked = [require_name("service", name) for name in names]
    report = sh(_STATUS, names=checked, sudo=sudo, limit=limit, warning=SUDO_WARNING)
    return join(_choose_runner(sudo, limit), report)


def parse_status(lines: Sequence[str]) -> ServiceReport:
    runner, *rows = lines or [""]
    return ServiceReport(runner, [_service(*row.split()) for row in rows if row.strip()])


def _choose_runner(sudo: Script, limit: Script) -> Script:
    """Sets `runner`, and defines `show PROPERTIES UNIT`."""
    return join(ADMIN_PATH, sh(_CHOOSE_RUNNER, sudo_words=sudo.text, limit=limit))


def _service(name: str, *pairs: str) -> Service:
    fields = dict(pair.partition("=")[::2] for pair in pairs)
    if "Exit" in fields:
        return Service(name, *_INIT_STATES.get(fields["Exit"], ("unknown", "unknown")))
    sub = "not-found" if fields.get("LoadState") == "not-found" else fields.get("SubState", "unknown")
    return Service(name, fields.get("ActiveState", "unknown"), sub)
