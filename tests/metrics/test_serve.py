"""A real `serve`, scraped by a real Prometheus."""

import os
import signal
from contextlib import ExitStack, closing

import httpx2
import pytest
import yaml

from tests.metrics.scraping import BEARER, RULES, SCRAPE_CONFIG, TOKEN, Scrape
from tests.support import rows
from tests.support.agent import Agent
from tests.support.load import post, send
from tests.support.machine import Machine, children, web_workers
from tests.support.programs import eventually
from tests.support.prometheus import Prometheus
from tests.support.server import Server

pytestmark = pytest.mark.slow


def scrape(server):
    return Scrape(httpx2.get(f"{server.url}/metrics", headers=BEARER, trust_env=False, timeout=60))


def waiting(server):
    found = scrape(server)
    return found("waiting_callers", mode="parked"), found("waiting_callers", mode="thread")


def prometheus_for(server, folder):
    """With the manual's config and rules, which fire at once here."""
    (folder / "token").write_text(TOKEN)
    rules = yaml.safe_load(RULES)
    for rule in rules["groups"][0]["rules"]:
        rule.pop("for", None)
    (folder / "rules.yml").write_text(yaml.safe_dump(rules))
    config = SCRAPE_CONFIG.replace("/etc/prometheus/stardust-token", f"{folder}/token").replace(
        "6600", str(server.port)
    )
    often = f"global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: [{folder}/rules.yml]\n"
    return Prometheus(folder / "prometheus", config=often + config)


def query(prometheus, expression):
    reply = httpx2.get(f"{prometheus.url}/api/v1/query", params={"query": expression}, trust_env=False, timeout=60)
    return {each["metric"].get("alertname"): float(each["value"][1]) for each in reply.json()["data"]["result"]}


def test_sums_hold_across_workers_their_death_and_a_restart(db, tmp_path):
    rows.local_node()
    agent = Agent.with_everything()
    with ExitStack() as stack:
        server = stack.enter_context(Server("--no-worker", STARDUST_METRICS_TOKEN=TOKEN))
        prometheus = stack.enter_context(prometheus_for(server, tmp_path))
        (gunicorn,) = children(server.process.pid)
        workers = web_workers(server)
        for _ in range(30):  # each on a new connection, so that both workers take some
            post(server, agent.secret, "node_search", keyword="")
        queued = ("node_send_command", {"node_id": "local", "timeout": 99})
        for action, params in (queued, queued, ("remote_exec", {"target": "local", "timeoutMs": 99_000})):
            stack.enter_context(closing(send(server, agent.secret, action, command="sleep 99", **params)))
        eventually(lambda: waiting(server) == (2, 1))
        assert scrape(server)("calls_total") == 30

        for pid in workers:
            os.kill(pid, signal.SIGKILL)
        eventually(lambda: len(set(children(gunicorn)) - set(workers)) == 2)
        assert (waiting(server), scrape(server)("calls_total")) == ((0, 0), 30)
        post(server, agent.secret, "node_search", keyword="")
        eventually(lambda: query(prometheus, "sum(stardust_calls_total)") == {None: 31})
        eventually(lambda: query(prometheus, "ALERTS").keys() == {"StardustWorkerStalled"})

        server.stop()
        server = stack.enter_context(Server("--no-worker", port=server.port, STARDUST_METRICS_TOKEN=TOKEN))
        assert (waiting(server), scrape(server)("calls_total")) == ((0, 0), None)
        post(server, agent.secret, "node_search", keyword="")
        eventually(lambda: query(prometheus, "sum(stardust_calls_total)") == {None: 1})


def test_a_scrape_outlasts_an_outage_of_postgresql(own_postgres, tmp_path):
    here = Machine(tmp_path / "home", DATABASE_URL=own_postgres.url, STARDUST_DATABASE_TIMEOUT=2)
    with here.serve("--workers", "1", STARDUST_METRICS_TOKEN=TOKEN) as server:
        secret = here.issue()
        post(server, secret, "node_search", keyword="")
        eventually(lambda: scrape(server)("worker_last_heartbeat_timestamp_seconds"))

        own_postgres.stop()
        assert post(server, secret, "node_search", keyword="")[0] == 503
        down = scrape(server)
        own_postgres.start()

        assert (down("database_up"), down("nodes"), down("calls_total")) == (0, None, 1)
        assert down("mcp_refusals_total", status="503") == 1
        eventually(lambda: scrape(server)("nodes") == 0)
