"""Ending a long-running command in good order."""

import signal
import threading

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in STOP_SIGNALS:
        # From a thread, since the signal may arrive while this one holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
