"""1,000 apps on long polls and 1,000 agents on jobs, with default settings, on each database."""

import asyncio
import resource
import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import Any

import psycopg
import uvloop

from benchmarks.client import Client
from benchmarks.figures import Figure, progress
from benchmarks.installation import APPS, NODE, Installation, installation
from benchmarks.waiters import LONGEST_POLL, Waiters
from tests.support.postgres import Postgres

EACH, TOKENS, JOBS, ROUNDS = 1000, 4, 10, 3
SLEEP = {
    "name": "sleep",
    "description": "Outlasts the measurement",
    "run_on": {"nodes": [NODE]},
    "params": {"number": {"type": "integer"}},
    "script": "sleep 600",
    "timeout": 700,
}


def run() -> Iterator[Figure]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with installation() as ours:
        yield from uvloop.run(_measure("SQLite", ours))
    with Postgres() as postgres, installation(database_url=postgres.url) as ours:
        yield from uvloop.run(_measure("PostgreSQL", ours))


async def _measure(database: str, ours: Installation) -> list[Figure]:
    progress(f"{2 * EACH} callers on {database}")
    ours.machine.apply(runbooks=[SLEEP])
    app_secret = ours.machine.run("app", "issue-secret", APPS[0])
    secrets = [ours.machine.issue() for _ in range(TOKENS)]
    jobs = [_invoke(ours, "runbook_sleep", number=number, timeout=0)["job_id"] for number in range(JOBS)]
    idle_p99 = _quick_read_p99(ours)

    waiters = Waiters(ours.server.port)
    async with asyncio.TaskGroup() as tasks:
        apps, agents = [], []
        for number in range(EACH):  # the first waits differ, as when apps start at any time
            apps.append(tasks.create_task(waiters.follow_config(app_secret, 1 + number % LONGEST_POLL)))
            agents.append(tasks.create_task(waiters.wait_for_job(secrets[number % TOKENS], jobs[number % JOBS])))
            await asyncio.sleep(0.01)
        await asyncio.sleep(5)
        figures = await _holding(ours, waiters)
        p99 = await asyncio.to_thread(_quick_read_p99, ours)
        basis = f"{p99:.1f} and {idle_p99:.1f} ms"
        figures.append(Figure("p99 of a quick read meanwhile, against idle", p99 / idle_p99, "times", basis, at_most=3))
        times = [await _publish(ours, waiters, number) for number in range(ROUNDS)]
        basis = ", ".join(f"{each:.2f}" for each in times)
        figures.append(Figure(f"a config reaches {EACH:,} apps", median(times), "s", basis, at_most=2))
        for app in apps:
            app.cancel()
        assert not any(agent.done() for agent in agents), "an agent was answered before its job had ended"
        began = time.monotonic()
        for job_id in reversed(jobs):
            await asyncio.to_thread(_invoke, ours, "job_cancel", job_id=job_id, timeout=0)
        assert set(await asyncio.gather(*agents)) == {"cancelled"}
        figures.append(Figure(f"{JOBS} cancels reach {EACH:,} agents", time.monotonic() - began, "s"))
    return [replace(figure, what=f"{database}: {figure.what}") for figure in figures]


async def _holding(ours: Installation, waiters: Waiters) -> list[Figure]:
    """Over the time in which each app polls once."""
    began, cpu_before = time.monotonic(), ours.cpu_seconds()
    await asyncio.sleep(LONGEST_POLL)
    share = 100 * (ours.cpu_seconds() - cpu_before) / (time.monotonic() - began)
    figures = [
        Figure("callers held at once", waiters.waiting, "callers", at_least=2 * EACH),
        Figure("memory of `serve` meanwhile", ours.megabytes(), "MB", at_most=400),
        Figure("CPU of `serve` meanwhile", share, "% core", at_most=20),
    ]
    if url := ours.machine.variables["DATABASE_URL"]:
        with psycopg.connect(url) as connection:
            others = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"
            figures.append(Figure("connections to it meanwhile", connection.execute(others).fetchone()[0], "open"))
    return figures


async def _publish(ours: Installation, waiters: Waiters, number: int) -> float:
    """From the start of the call to the last app's answer."""
    configs = {f"SETTING_{each}": f"round {number}" for each in range(20)}
    began = time.monotonic()
    published = await asyncio.to_thread(_invoke, ours, "config_set", app_id=APPS[0], configs=configs, publish=True)
    arrivals = waiters.config_arrivals[published["publish_version"]]
    async with asyncio.timeout(60):
        while len(arrivals) < EACH:
            await asyncio.sleep(0.05)
    await asyncio.sleep(5)  # for their next polls
    return max(arrivals) - began


def _quick_read_p99(ours: Installation) -> float:
    return median(ours.read(connections=1, seconds=5).p99_ms for _ in range(ROUNDS))


def _invoke(ours: Installation, action: str, **params: Any) -> dict[str, Any]:
    return Client(ours.server.port, ours.secret).invoke(action, **params)
