"""Probes targets in the background, a few at a time, and remembers what they said."""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stardust_mcp.protocol.crashes import as_failure
from stardust_mcp.remote.config import Config
from stardust_mcp.remote.state import Status, TargetState
from stardust_mcp.remote.target import Target
from stardust_mcp.standalone.connections import Connections
from stardust_mcp.standalone.stdio import log

_AT_ONCE = -math.inf
_NEVER = math.inf
_FIRST_ROUND_GRACE = 1.0  # the official client sends SIGTERM two seconds after it closes stdin
_STOP_SECONDS = 3


@dataclass
class _Watch:
    state: TargetState
    due: float  # monotonic
    started: int = 0
    finished: int = 0


class Prober:
    def __init__(self, config: Config, connections: Connections) -> None:
        self._config = config
        self._connections = connections
        first = time.monotonic() + (0 if config.probe_on_start else config.probe_interval) if config.enabled else _NEVER
        self._watches = {t.id: _Watch(TargetState(target=t), first) for t in config.targets if t.enabled}
        self._first_round = set(self._watches) if config.enabled and config.probe_on_start else set()
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        count = min(config.max_concurrent_probes, len(self._watches))
        self._threads = [threading.Thread(target=self._work, name="probe", daemon=True) for _ in range(count)]

    def start(self) -> None:
        with self._changed:  # the threads wait for it, so that their imports do not slow this loop
            for thread in self._threads:
                thread.start()

    def state(self, target: Target) -> TargetState:
        watch = self._watches.get(target.id)
        return watch.state if watch else TargetState(target=target, error=f"{target.name} is disabled.")

    def refresh(self, targets: Sequence[Target], cancel: threading.Event) -> None:
        """Waits for a new probe of each target: one that is already under way may predate a change."""
        with self._changed:
            awaited = [(watch, watch.started) for t in targets if (watch := self._watches.get(t.id))]
            for watch, _ in awaited:
                watch.due = _AT_ONCE
            self._changed.notify_all()
            while not cancel.is_set() and any(watch.finished <= before for watch, before in awaited):
                self._changed.wait(0.1)

    def await_first_round(self) -> None:
        """Lets a one-shot run report on targets that answer quickly."""
        with self._changed:
            self._changed.wait_for(lambda: not self._first_round, _FIRST_ROUND_GRACE)

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify_all()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(max(deadline - time.monotonic(), 0))

    def _work(self) -> None:
        while watch := self._claim():
            state = self._probe(watch.state)
            if not self._stopping.is_set():
                self._record(watch, state)

    def _claim(self) -> _Watch | None:
        """Waits until a target is due. None means stop."""
        with self._changed:
            while not self._stopping.is_set():
                # There are no more threads than targets, so one of them is idle.
                watch = min((w for w in self._watches.values() if w.started == w.finished), key=lambda w: w.due)
                if (wait := watch.due - time.monotonic()) <= 0:
                    watch.started, watch.due = watch.started + 1, _NEVER
                    if watch.state.status == Status.UNKNOWN:
                        watch.state = replace(watch.state, status=Status.PROBING)
                    return watch
                self._changed.wait(None if wait == _NEVER else wait)
        return None

    def _probe(self, before: TargetState) -> TargetState:
        from stardust_mcp.remote.probe import probe

        target, config = before.target, self._config
        try:
            connector = self._connections.connector(self._stopping)
            reading = probe(connector, target, timeout=target.timeout or config.timeout, collect=config.collect)
        except Exception as error:
            failure = as_failure(error, f"the probe of {target.id}")
            return TargetState(
                target=target,
                status=Status.OFFLINE,
                error=failure.message,
                consecutive_failures=before.consecutive_failures + 1,
                facts=before.facts,
            )
        return TargetState(
            target=target,
            status=Status.ONLINE,
            latency_ms=reading.latency_ms,
            facts=reading.facts,
            metrics=reading.metrics,
        )

    def _record(self, watch: _Watch, state: TargetState) -> None:
        from stardust_mcp.remote.probe import next_delay

        if state.error and state.consecutive_failures == 1:
            log(f"{state.target.id} is offline: {state.error}")
        with self._changed:
            watch.state = replace(state, last_probe_at=round(time.time() * 1000))
            watch.finished += 1
            if self._config.enabled:
                delay = next_delay(self._config.probe_interval, state.consecutive_failures)
                watch.due = min(watch.due, time.monotonic() + delay)
            if self._first_round == {state.target.id}:
                log("initial probe complete")
            self._first_round.discard(state.target.id)
            self._changed.notify_all()
