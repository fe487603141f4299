"""Say from Prometheus which host's load rose."""

import time
from datetime import datetime

from tests.support.prometheus import Prometheus


def test_the_host_whose_load_rose_is_named_with_the_time(on_call, ssh_nodes, tmp_path):
    nodes, now = ssh_nodes(5), time.time()
    rose_at = now - 20 * 60

    def load(name, moment):
        usual = 9 if name == "web-2" else 0.5  # the busiest host is not the one that changed
        return usual + moment % 7 / 100 + (6 if name == "web-4" and moment >= rose_at else 0)

    moments = range(int(now) - 2 * 3600, int(now), 15)
    history = {
        f'{metric}{{instance="{node.name}",job="node"}}': [(each, load(node.name, each)) for each in moments]
        for metric in ("node_load1", "node_procs_running")
        for node in nodes
    }
    with Prometheus(tmp_path / "prometheus", history) as prometheus:
        prometheus.source()
        agent = on_call()

        (action,) = agent.tool("list_actions", keyword="prometheus")["actions"]
        (metric,) = agent.invoke(action["name"], keyword="load")["metrics"]
        series = agent.invoke(action["name"], query=metric, start="1h")["series"]

    risen = max(series, key=lambda each: each["last"] - each["min"])
    since = next(moment for moment, value in risen["points"] if value > risen["min"] + 1)
    assert (len(series), risen["labels"]["instance"]) == (5, "web-4")
    assert -1 <= datetime.fromisoformat(since).timestamp() - rose_at <= 120 + 15  # a step, and a scrape
    assert agent.tool("get_resource", resource_type="node", resource_id="web-4")["id"] == nodes[3].pk
