import threading

from stardust_mcp.fleet import probes
from stardust_mcp.fleet.models import Health
from stardust_mcp.fleet.status import NodeStatus, status_of, with_status
from tests.fleet.crowd import set_health
from tests.support import rows
from tests.support.agent import Agent
from tests.support.programs import eventually, free_port


def test_the_worker_brings_a_new_node_online(node, worker):
    agent = Agent(node)
    assert eventually(lambda: agent.invoke("node_list_online")["records"])[0]["ip"] == "127.0.0.1"


def test_the_history_keeps_only_the_latest_probes(node):
    set_health(node, history=[[second, 1, 1] for second in range(probes.HISTORY_LENGTH)])
    probes.probe_node(node)
    health = Health.objects.get()
    assert (len(health.history), health.history[0][0]) == (probes.HISTORY_LENGTH, 1)
    assert health.history[-1][2] == health.metrics["memory"]["usagePercent"]


def test_a_node_that_goes_offline_keeps_its_last_figures_and_is_probed_less_often(node, settings):
    probes.probe_node(node)
    node.port = free_port()
    probes.probe_node(node)
    probes.probe_node(node)
    health = Health.objects.get()
    assert (health.status, health.failures, health.history[-1][1:]) == ("offline", 2, [None, None])
    assert health.facts["hostname"] and health.last_active < health.probed_at
    assert (health.next_probe_at - health.probed_at).total_seconds() == 4 * settings.STARDUST_PROBE_INTERVAL


def test_a_watched_service_that_is_down_degrades_its_node(db, box, units):
    node = rows.ssh_node(box, services=["web", "mail"])
    probes.probe_node(node)
    assert Health.objects.get().trouble.startswith("mail is failed")
    assert status_of(with_status(type(node).objects.all()).get()) == NodeStatus.DEGRADED


def test_a_probe_that_we_stopped_says_nothing_about_the_node(node):
    stopped = threading.Event()
    stopped.set()
    probes.probe_node(node, stopped)
    assert Health.objects.get().status == "unknown"
