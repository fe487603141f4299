"""Runs a script on a target, at most once and within a deadline."""

import os
import random
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from typing import BinaryIO, TypeVar, cast

from stardust_mcp.protocol.failures import Failed, Failure
from stardust_mcp.remote import channels, ssh, wrapper
from stardust_mcp.remote.child import Child
from stardust_mcp.remote.options import Options
from stardust_mcp.remote.output import Capture, Completed, Keep, Output, Redact, Sink, decode
from stardust_mcp.remote.session import Input, Session
from stardust_mcp.remote.shell import Script
from stardust_mcp.remote.target import Target
from stardust_mcp.remote.unreachable import ProxyEnded, Stage, Unreachable

__all__ = ["Completed", "Connector", "Options", "Output", "Stage", "Unreachable"]

_PROGRESS_INTERVAL = 1.0

Result = TypeVar("Result")


@dataclass(kw_only=True)
class _Call:
    target: Target
    script: Script
    began: float
    deadline: float
    stdin: Input | None
    sink: Sink | None
    out: Capture
    err: Capture
    on_start: Callable[[], None] | None
    on_progress: Callable[[Completed], None] | None

    def write(self, chunk: bytes) -> None:
        (self.sink or self.out).write(chunk)


class Connector:
    """Cheap to construct and safe to share between threads. All shared state is under `options.runtime_dir`."""

    def __init__(self, options: Options, *, redact: Redact = str, cancel: threading.Event | None = None) -> None:
        self.options = options
        self.redact = redact
        self.cancel = cancel

    def run(
        self,
        target: Target,
        script: Script,
        *,
        timeout: float,
        max_bytes: int = 65536,
        stdin: BinaryIO | None = None,
        stdout: Sink | None = None,
        keep: Keep = "head",
        on_start: Callable[[], None] | None = None,
        on_progress: Callable[[Completed], None] | None = None,
    ) -> Completed:
        """Raises Unreachable or Busy only when the script provably did not start.

        `stdin` is streamed from its present position. `stdout` takes raw, unredacted bytes instead of the result.
        `on_start` runs once the node's shell is waiting, just before the script: if it raises, nothing runs.
        The time-out, like `cancel`, kills the script with what it started, and keeps the output so far.
        """
        with ExitStack() as stack:
            began = time.monotonic()
            call = _Call(
                target=target,
                script=script,
                began=began,
                deadline=began + timeout,
                stdin=_measured(stdin, stack) if stdin else None,
                sink=stdout,
                out=Capture(max_bytes, keep),
                err=Capture(max_bytes, keep),
                on_start=on_start,
                on_progress=on_progress,
            )
            *preferred, last = channels.routes(target)
            for route in preferred:
                with suppress(Unreachable):
                    return self._attempt(call, route, min(call.deadline, began + self.options.connect_timeout))
                call.deadline = time.monotonic() + timeout
            return self.retrying(lambda: self._attempt_with_current_keys(call, last), timeout)

    def close_masters(self) -> None:
        """End every shared ssh connection under the runtime folder."""
        if self.options.shares_connections:
            for socket in ssh.sockets(self.options):
                ssh.end_master(self.options, socket, let_sessions_finish=False)

    def retrying(self, attempt: Callable[[], Result], timeout: float) -> Result:
        """Try again after a wedged shared connection, or while a busy sshd sheds new ones."""
        give_up, pause = time.monotonic() + timeout, 0.05
        while True:
            try:
                return attempt()
            except Unreachable as failure:
                give_up = min(give_up, time.monotonic() + self.options.connect_timeout)
                if not failure.transient or time.monotonic() + pause * 2 >= give_up:
                    raise
            (self.cancel or threading.Event()).wait(pause * random.uniform(0.5, 1.5))
            pause = min(pause * 2, 1)

    @property
    def _cancelled(self) -> bool:
        return self.cancel is not None and self.cancel.is_set()

    def _attempt_with_current_keys(self, call: _Call, route: channels.Route) -> Completed:
        try:
            return self._attempt(call, route, call.deadline)
        except Unreachable as failure:
            if failure.stage != Stage.LOGIN or not self.options.with_current_keys:
                raise
            refused, call.target = call.target, self.options.with_current_keys(call.target)
            if call.target == refused:
                raise
        return self._attempt(call, route, call.deadline)

    def _attempt(self, call: _Call, route: channels.Route, connect_by: float) -> Completed:
        try:
            return self._run_through(route(self.options, call.target, connect_by), call)
        except ProxyEnded:  # ssh discards a proxy's stderr only when the connection is to be shared
            return self._run_through(route(self.options.unshared(), call.target, connect_by), call)

    def _run_through(self, way: AbstractContextManager[channels.Launch], call: _Call) -> Completed:
        if self._cancelled:
            return Completed(cancelled=True)
        with way as launch:
            launched = time.monotonic()
            child = _start(launch, call.target)
            session = Session(child, launch.prologue, call.script, call.stdin, call.write, call.err.write, self.cancel)
            with closing(session):
                ready = session.wait_ready(launch.ready_by)
                if self._cancelled:
                    return Completed(cancelled=True, channel=launch.channel)
                if not ready:
                    raise launch.failure(self._preamble(session)) if session.out.closed else launch.silence()
                if launch.start_is_free:
                    call.deadline += time.monotonic() - launched
                if call.on_start:
                    call.on_start()
                ended = self._follow(call, session, launch.channel)
        if session.error:
            if isinstance(session.error, OSError):
                raise Failed(f"The transfer failed on this side: {session.error}") from session.error
            raise session.error
        code = session.out.exit_code
        stopped = not ended and (code is None or (code != 0 and call.stdin is not None))  # or failed on cut input
        return replace(
            self._so_far(call, launch.channel),
            exit_code=None if stopped else code,
            cancelled=stopped and self._cancelled,
            timed_out=stopped and not self._cancelled,
            lost=code is None and ended,
            survivors=session.out.survivors if stopped and session.started and code is None else (),
        )

    def _follow(self, call: _Call, session: Session, channel: str) -> bool:
        """Start the script and wait. False when we had to stop it."""
        if self._cancelled:
            return False
        session.start()
        reported = 0
        try:
            while not session.wait_end(min(call.deadline, time.monotonic() + _PROGRESS_INTERVAL)):
                if self._cancelled or time.monotonic() >= call.deadline:
                    return False
                if call.on_progress and (printed := call.out.total + call.err.total) != reported:
                    reported = printed
                    call.on_progress(self._so_far(call, channel))
            return True
        finally:
            if session.out.exit_code is None:
                session.abort(lambda: self._interrupt(call.target, session.out.values[0]))

    def _interrupt(self, target: Target, watchdog_pid: int) -> None:
        with suppress(Failure):
            Connector(self.options).run(target, wrapper.interrupt(watchdog_pid), timeout=3)

    def _so_far(self, call: _Call, channel: str) -> Completed:
        return Completed(
            stdout=call.out.output(self.redact),
            stderr=call.err.output(self.redact),
            duration_ms=round((time.monotonic() - call.began) * 1000),
            channel=channel,
        )

    def _preamble(self, session: Session) -> str:
        parts = (stream.preamble.data for stream in (session.out, session.err))
        # A wsl.exe that predates WSL_UTF8 writes its own messages in UTF-16.
        texts = (part.decode("utf-16-le", "replace") if b"\n\0" in part else decode(part) for part in parts)
        return self.redact("\n".join(texts).replace("\0", ""))


def _start(launch: channels.Launch, target: Target) -> Child:
    try:
        return Child(launch.argv, launch.env, launch.cwd)
    except OSError as error:
        raise Unreachable(f"Cannot reach {target.name}: cannot run {launch.argv[0]}: {error.strerror}.") from error


def _measured(file: BinaryIO, stack: ExitStack) -> Input:
    """The node is told the size beforehand, because the end of our stdin means "kill"."""
    if not file.seekable():
        spool = cast(BinaryIO, stack.enter_context(tempfile.TemporaryFile()))  # noqa: SIM115
        shutil.copyfileobj(file, spool)
        spool.seek(0)
        file = spool
    position = file.tell()
    size = file.seek(0, os.SEEK_END) - position
    file.seek(position)
    return Input(file, size)
