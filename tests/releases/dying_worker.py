"""For each number on stdin, runs a real worker until no job is open, and prints its exit code.

The worker gets SIGKILL as its job is about to do that many things, each of which begins with a line in the log.
Forking spares each worker the time that Django takes to start.
"""

import itertools
import os
import signal
import sys
import threading

import django

django.setup()

from stardust_mcp.core.waiting import wait_until  # noqa: E402
from stardust_mcp.jobs.context import StepContext  # noqa: E402
from stardust_mcp.jobs.models import Job  # noqa: E402
from stardust_mcp.releases.execution import install_steps  # noqa: E402
from stardust_mcp.worker import scheduler  # noqa: E402


def work(fatal):
    log, count, stop = StepContext.log, itertools.count(1), threading.Event()

    def log_and_die(context, text):
        log(context, text)
        if text.startswith("> ") and next(count) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    StepContext.log, install_steps.SETTLE_SECONDS = log_and_die, 0
    Job.objects.update(lease_until=None)  # spares the wait for a dead worker's lease
    worker = threading.Thread(target=scheduler.run, args=[stop], kwargs={"grace": 0})
    worker.start()
    wait_until(lambda: not Job.objects.filter(status__in=Job.OPEN).exists(), 120)
    stop.set()
    worker.join()


if __name__ == "__main__":
    for line in sys.stdin:
        if not (child := os.fork()):
            work(int(line))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
