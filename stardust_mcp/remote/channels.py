"""The ways into a target. Each is a command line that ends in `sh -s`."""

import math
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from stardust_mcp.protocol.failures import Busy
from stardust_mcp.remote import ssh
from stardust_mcp.remote.options import Options
from stardust_mcp.remote.shell import Script, sh
from stardust_mcp.remote.slots import Slots
from stardust_mcp.remote.target import WSL_SSH_PORT, Channel, Kind, Target
from stardust_mcp.remote.unreachable import Stage, Unreachable, heading

# All distributions share 127.0.0.1, so the port does not tell whose sshd answers. An sshd that systemd started has no
# WSL_DISTRO_NAME, but the root's Windows path holds the name too.
_REQUIRE_DISTRO = """(name=${WSL_DISTRO_NAME:-$(wslpath -m / 2>/dev/null | sed -n 's|^//wsl[^/]*/\\([^/]*\\).*|\\1|p')}
case $(printf %s "$name" | tr A-Z a-z) in @lower@) exit ;; '') exit @if_unknown@ ;; esac
echo "the sshd on its port belongs to $name, not to" @distro@ >&2; exit 1) || exit"""


@dataclass(frozen=True, kw_only=True)
class Launch:
    channel: str
    argv: Sequence[str]
    ready_by: float  # when to stop waiting for the shell
    failure: Callable[[str], Unreachable]  # the process ended first, having said this
    silence: Callable[[], Unreachable]  # it was still there at `ready_by`
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    prologue: Script = field(default_factory=lambda: sh(""))  # runs first. If it exits, the script has not started
    start_is_free: bool = False  # the wait for the shell does not count against the call's time


Route = Callable[[Options, Target, float], AbstractContextManager[Launch]]


def routes(target: Target) -> list[Route]:
    """What to try, in order."""
    if target.kind == Kind.LOCAL:
        return [_local]
    if target.kind == Kind.SSH:
        return [_ssh]
    choices: dict[Channel, list[Route]] = {
        Channel.AUTO: [_wsl_sshd, _wsl],
        Channel.SSH: [_wsl_sshd],
        Channel.WSL: [_wsl],
    }
    return choices[target.channel]


def as_ssh(target: Target) -> Target:
    """A WSL distribution as its own sshd presents it."""
    if target.kind != Kind.WSL:
        return target
    return replace(target, kind=Kind.SSH, host="127.0.0.1", port=target.port or WSL_SSH_PORT)


@contextmanager
def _ssh(options: Options, target: Target, deadline: float) -> Iterator[Launch]:
    with ExitStack() as stack:
        dial = stack.enter_context(closing(ssh.Dial(options, target)))
        socket = _take_session(options, dial, stack, deadline)
        warm = socket is not None and socket.exists()

        def silence() -> Unreachable:
            if warm and socket:
                ssh.end_master(options, socket, let_sessions_finish=True)
            return Unreachable(f"{heading(target, target)}: timed out while connecting.", Stage.TCP, transient=warm)

        yield Launch(
            channel="ssh",
            argv=dial.argv(dial.shared(socket) if socket else ssh.NOT_SHARED),
            env=ssh.ENVIRONMENT,
            # ConnectTimeout does not cover a session on a shared connection, which may be wedged.
            ready_by=min(deadline, time.monotonic() + options.connect_timeout if warm else math.inf),
            failure=dial.failure,
            silence=silence,
        )


def _take_session(options: Options, dial: ssh.Dial, stack: ExitStack, deadline: float) -> Path | None:
    """The shared connection's socket, or None for a connection of our own: long work must not starve quick calls."""
    if not options.shares_connections:
        return None
    socket = dial.socket()
    folder = options.folder() / "slots"
    try:
        stack.enter_context(Slots(folder, socket.name, options.max_sessions).hold())
    except Busy:
        stack.enter_context(
            Slots(folder, f"{socket.name}-own", options.max_connections).hold(deadline - time.monotonic())
        )
        return None
    return socket


@contextmanager
def _wsl_sshd(options: Options, target: Target, deadline: float) -> Iterator[Launch]:
    can_fall_back = target.channel == Channel.AUTO and shutil.which(options.wsl_executable) is not None
    prologue = sh(_REQUIRE_DISTRO, distro=target.distro, lower=target.distro.lower(), if_unknown=int(can_fall_back))
    with _ssh(options, as_ssh(target), deadline) as launch:
        yield replace(launch, prologue=prologue)


def _wsl(options: Options, target: Target, deadline: float) -> AbstractContextManager[Launch]:
    if problem := target.problem():
        raise Unreachable(f"Cannot reach {target.name}: {problem}.", Stage.NAME)
    argv = [options.wsl_executable, "-d", target.distro, "-u", target.user or "root", "--", "sh", "-s"]
    launch = _direct("wsl", argv, target, time.monotonic() + options.wsl_start_timeout)
    # wsl.exe starts in our own working folder, and older versions have no --cd.
    return nullcontext(replace(launch, env={"WSL_UTF8": "1"}, prologue=sh("cd"), start_is_free=True))


def _local(options: Options, target: Target, deadline: float) -> AbstractContextManager[Launch]:
    home = Path.home()  # where an ssh session would start
    return nullcontext(replace(_direct("local", ["sh", "-s"], target, deadline), cwd=home if home.is_dir() else None))


def _direct(channel: str, argv: Sequence[str], target: Target, ready_by: float) -> Launch:
    def failure(said: str) -> Unreachable:
        return Unreachable(f"Cannot reach {target.name}: {' '.join(said.split())[-500:] or 'no shell started.'}")

    return Launch(
        channel=channel,
        argv=argv,
        ready_by=ready_by,
        failure=failure,
        silence=lambda: failure(f"timed out while starting {argv[0]}."),
    )
