from dataclasses import replace

import pytest

from stardust_mcp.catalog import installs
from stardust_mcp.catalog.models import Instance, ServiceProvider
from stardust_mcp.catalog.services import healthy_providers
from stardust_mcp.catalog.tasks import expire_instances
from tests.catalog.apps import Program, fall_silent
from tests.support import rows
from tests.support.agent import Agent


def online(*fields, **params):
    records = Agent.with_everything().invoke("app_list_online", **params)["records"]
    return [tuple(record[field] for field in fields) for record in records]


@pytest.fixture
def install(app):
    node = rows.local_node(host="web-1.example", tags=["eu"])
    facts = {"version": "7", "process_id": 42, "service": "checkout-api", "address": "http://127.0.0.1:1"}
    return installs.Install(id=1, app=app, node=node, client="checkout@local", **facts)


def test_a_heartbeat_puts_an_instance_online(app, program):
    reply = program.post("instances/heartbeat", client="a", version="1.2", process_id=7)

    assert reply.json() == {"id": Instance.objects.get().pk, "ttl": 90, "services": []}
    assert online("app_id", "name", "client", "ip", "process_id", "version", "node_id") == [
        (app.pk, "checkout", "a", "127.0.0.1", 7, "1.2", None)
    ]


def test_a_fact_that_a_heartbeat_leaves_out_keeps_its_value(program):
    program.post("instances/heartbeat", client="a", version="1.2", ip="192.0.2.7")
    program.post("instances/heartbeat", client="a")

    assert online("version", "ip") == [("1.2", "192.0.2.7")]


def test_the_apps_version_does_not_flap_while_old_and_new_instances_run(app, program):
    for client, version in [("old", "1"), ("new", "2"), ("old", "1")]:
        program.post("instances/heartbeat", client=client, version=version)

    app.refresh_from_db()
    assert app.version == "2"


def test_silent_instances_and_providers_are_gone_at_once_and_deleted_later(program):
    program.post("instances/heartbeat", client="a")
    program.register()
    fall_silent()

    assert (online("client"), list(healthy_providers())) == ([], [])
    expire_instances()
    assert (Instance.objects.count(), ServiceProvider.objects.count()) == (0, 0)


def test_a_heartbeat_renews_that_instances_services_only(program):
    program.register("a")
    program.register("b")
    fall_silent()

    assert program.post("instances/heartbeat", client="a").json()["services"] == ["checkout-api"]
    assert [provider.client for provider in healthy_providers()] == ["a"]


def test_leaving_acts_only_for_the_own_app(program):
    other = Program(rows.app("billing"))
    for each in (program, other):
        each.post("instances/heartbeat", client="a")
        each.register("a")

    assert other.post("instances/leave", client="a").status_code == 204

    assert online("name") == [("checkout",)]
    assert ServiceProvider.objects.get().app == program.app


def test_the_list_is_filtered_and_scoped(program):
    other = rows.app("billing", project=rows.project("bank"), category="Batch")
    for each in (program, Program(other)):
        each.post("instances/heartbeat", client="a")

    assert online("name", keyword="BILL") == online("name", category="batch") == [("billing",)]
    assert online("name", project_id="shop") == [("checkout",)]
    assert [record["name"] for record in Agent(other).invoke("app_list_online")["records"]] == ["billing"]


def test_an_instance_past_the_limit_is_refused_and_the_others_go_on(program, settings):
    settings.STARDUST_MAX_INSTANCES = 1
    program.post("instances/heartbeat", client="a")

    refused = program.post("instances/heartbeat", client="b")

    assert (refused.status_code, "STARDUST_MAX_INSTANCES" in refused.json()["detail"]) == (409, True)
    assert program.post("instances/heartbeat", client="a").status_code == 200
    assert online("client") == [("a",)]


def test_an_install_is_an_instance_and_a_provider(app, install):
    installs.report(install, running=True, healthy=True)

    assert online("node_id", "process_id", "version", "ip") == [(install.node.pk, 42, "7", "web-1.example")]
    assert [(each.address, each.tags) for each in healthy_providers()] == [(install.address, ["eu"])]
    app.refresh_from_db()
    assert app.version == "7"


def test_an_unhealthy_install_is_online_but_gets_no_traffic(install):
    installs.report(install, running=True, healthy=False)

    assert (online("client"), list(healthy_providers())) == ([(install.client,)], [])


def test_an_install_taken_out_of_rotation_stays_out_over_a_restart_and_a_new_name(install):
    installs.report(install, running=True, healthy=True)
    ServiceProvider.objects.update(enable=False)

    installs.report(install, running=False, healthy=False)
    assert online("client") == []
    installs.report(replace(install, client="renamed"), running=True, healthy=True)

    assert list(ServiceProvider.objects.values_list("client", "enable", "healthy")) == [("renamed", False, True)]


def test_an_installs_provider_outlives_a_worker_that_stops_probing(install):
    installs.report(install, running=True, healthy=True)
    fall_silent()
    expire_instances()

    assert (online("client"), healthy_providers().count()) == ([], 1)


def test_a_withdrawn_install_leaves_nothing(install):
    installs.report(install, running=True, healthy=True)
    installs.withdraw(install.id)

    assert (Instance.objects.count(), ServiceProvider.objects.count()) == (0, 0)


def test_an_apps_secret_cannot_move_or_remove_an_install(program, install):
    installs.report(install, running=True, healthy=True)

    program.register(install.client, address="http://127.0.0.1:2")
    program.post("instances/leave", client=install.client)

    assert [each.address for each in healthy_providers()] == [install.address]
    assert online("process_id") == [(42,)]
