"""Rollouts behind a real Traefik, with customers who never pause."""

import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.gateway import proxies
from stardust_mcp.jobs import queue
from stardust_mcp.jobs.context import StepContext
from stardust_mcp.releases.models import Install, Job, Step
from tests.releases.calls import control, finish, reported, roll_out, steps
from tests.support.programs import eventually, free_port
from tests.support.server import ROOT, environment
from tests.support.traefik import Traefik
from tests.support.traffic import Customers, route_to, upload

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]  # each runs several jobs, or a dozen

layouts = pytest.mark.parametrize("nodes", [2, 1], ids=["two nodes", "alternate_port"])


@pytest.fixture
def traefik(server, tmp_path):
    with Traefik(tmp_path / "traefik", server, throttle="200ms") as started:
        eventually(lambda: proxies.live().exists())
        yield started


@pytest.fixture
def routed_shop(open_shop):
    """One node has an alternate port."""

    def open_with(nodes, **fields):
        shop = open_shop(nodes, **{"alternate_port": free_port() if nodes == 1 else None} | fields)
        route_to(shop)
        upload(shop, "one")
        return shop

    return open_with


def copies(shop):
    """The edition of each process of the app."""
    found = [each.info for each in psutil.process_iter(["cmdline", "cwd"])]
    folders = [
        Path(each["cwd"]) for each in found if each["cwd"] and (each["cmdline"] or [])[1:] == ["-S", "server.py"]
    ]
    return [(folder / "edition").read_text() for folder in folders if folder.is_relative_to(shop.folder)]


def assert_only(edition, shop, traefik):
    assert copies(shop) == [edition] * len(shop.installs)
    answers = [json.loads(traefik.ask().text) for _ in range(4)]
    assert {answer["edition"] for answer in answers} == {edition}
    assert len({answer["pid"] for answer in answers}) == len(shop.installs)
    assert {Path(each.directory, "current/edition").read_text() for each in shop.installs} == {edition}
    assert set(Install.objects.values_list("state", "drained")) == {("healthy", False)}


@layouts
def test_no_request_fails_in_a_migrating_rollout_a_restart_or_a_rollback(
    routed_shop, traefik, worker, agent, tmp_path, nodes
):
    shop, schema = routed_shop(nodes, drain_seconds=2), tmp_path / "schema"
    roll_out(agent)
    shop.configure(release_command=f'sleep 0.5; echo "$(cat edition) $RELEASE_VERSION" >>{schema}')
    upload(shop, "two", needs=str(schema))
    assert roll_out(agent, dry_run=True)["downtime"] is None
    jobs = []

    for request, edition in (
        (lambda: roll_out(agent), "two"),
        (lambda: control(agent, "restart"), "two"),
        (lambda: agent.invoke("deploy_rollback", deploy_id="checkout", timeout=120), "one"),
    ):
        with Customers(traefik) as customers:
            jobs.append(request())
        assert (jobs[-1]["status"], customers.failures) == ("succeeded", []), jobs[-1]
        assert_only(edition, shop, traefik)

    rollout, restart, rollback = jobs
    assert steps(rollout)[:2] == [("Release", "web-1", "Success"), ("Deploy", "web-1", "Success")]
    assert schema.read_text() == "two 2\n"
    assert (rollout["warnings"], restart["warnings"]) == ([], [])
    assert "a migration, is not undone" in rollback["message"]


@layouts
def test_no_request_fails_on_the_way_back(routed_shop, traefik, worker, agent, monkeypatch, nodes):
    shop, log = routed_shop(nodes, drain_seconds=1, health_timeout=1), StepContext.log
    roll_out(agent)
    last_line = "> switch current and env over" if nodes == 1 else "> wait until the proxies send it requests"
    cancel_at = ["> wait 1 s for requests in flight", last_line]

    def log_and_cancel(context, text):
        log(context, text)
        if [text] == cancel_at[:1] and context.step.kind == Step.Kind.DEPLOY and context.step.version.name == "2":
            cancel_at.pop(0)
            queue.cancel(SYSTEM, context.job)
            context.cancelled.wait(60)

    monkeypatch.setattr(StepContext, "log", log_and_cancel)
    upload(shop, "two")
    upload(shop, "three", sick="")

    with Customers(traefik, slow_seconds=0.5) as customers:
        for version, status in ("2", "cancelled"), ("2", "cancelled"), ("3", "rolled_back"):
            shop.configure(health_timeout=1 if version == "3" else 30)
            job = roll_out(agent, version=version)
            assert job["status"] == status, job
            assert copies(shop) == ["one"] * nodes

    assert (customers.failures, customers.editions["three"]) == ([], 0)
    assert_only("one", shop, traefik)


@layouts
def test_a_proxy_that_stops_polling_is_named(
    routed_shop, traefik, server, worker, agent, tmp_path, settings, monkeypatch, nodes
):
    shop, log = routed_shop(nodes, drain_seconds=0), StepContext.log
    roll_out(agent)
    upload(shop, "two")
    settings.STARDUST_PROXY_TIMEOUT = 8  # the server, with the default, notes a poll every 5 s

    def log_and_kill(context, text):
        log(context, text)
        if text.startswith("> wait until the proxies"):
            other.kill()

    with Traefik(tmp_path / "other", server, secret=traefik.secret) as other:
        other.wait_for(200)
        monkeypatch.setattr(StepContext, "log", log_and_kill)
        job = roll_out(agent)

    assert f"not confirmed by the proxy at 127.0.0.1, port {other.port} (it stopped polling)" in job["message"]
    assert f"port {traefik.port}" not in job["message"]
    assert job["status"] == ("succeeded" if nodes == 2 else "rolled_back")
    assert_only("two" if nodes == 2 else "one", shop, traefik)


@pytest.mark.parametrize("alternate", [False, True], ids=["in place", "alternate_port"])
def test_a_worker_killed_at_each_step_leaves_one_copy_serving(routed_shop, traefik, agent, tmp_path, alternate):
    migrated, drained = tmp_path / "migrated", tmp_path / "drained"
    commands = {"drain_command": f"touch {drained}", "resume_command": f"rm -f {drained}"}
    shop = routed_shop(1, alternate_port=free_port() if alternate else None, drain_seconds=0, **commands)
    argv, pipes = [sys.executable, "-m", "tests.releases.dying_worker"], dict.fromkeys(["stdin", "stdout"], -1)
    with subprocess.Popen(argv, cwd=ROOT, env=environment(), text=True, **pipes) as workers:

        def is_killed(at):
            print(at, file=workers.stdin, flush=True)
            return int(workers.stdout.readline()) == -signal.SIGKILL

        roll_out(agent, timeout=0)
        is_killed(0)
        upload(shop, "two")
        shop.configure(release_command=f"echo >>{migrated}")
        reached = []

        for at in itertools.count(6):  # up to there, it only uploads
            migrated.write_text("")
            job = roll_out(agent, version="2", timeout=0)
            if not is_killed(at):
                break
            reached.append(Step.objects.get(status="Running").log.splitlines()[-1])
            is_killed(0)
            job = finish(agent, job)
            assert job["status"] == "interrupted", (reached, job)
            assert migrated.read_text() in ("", "\n")
            assert not migrated.read_text() or "is not undone" in job["message"]
            assert not drained.exists()
            assert_only("one", shop, traefik)

    print(reached)
    assert {"> run the drain command", "> start it", "> run the resume command"} <= set(reached)
    assert (Job.objects.last().status, reported(agent), migrated.read_text()) == ("succeeded", [("2", "healthy")], "\n")
    assert_only("two", shop, traefik)
