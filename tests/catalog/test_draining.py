"""What an operator sets on a provider, and why a provider gets no traffic."""

from datetime import timedelta

import pytest
from django.utils import timezone

from stardust_mcp.catalog.models import Service, ServiceProvider
from stardust_mcp.catalog.tasks import expire_instances
from stardust_mcp.gateway.models import Cluster
from tests.support import rows
from tests.support.agent import Agent


def resolved():
    records = Agent().invoke("app_resolve_service", service_name="checkout-api")["records"]
    return {record["client"]: record["weight"] for record in records}


def states():
    return {record["client"]: record["state"] for record in Agent().invoke("app_search_service")["records"]}


def save(admin_client, row, **values):
    url = f"/admin/catalog/{row._meta.model_name}/{row.pk}/change/"
    reply = admin_client.post(url, values, follow=True)
    assert reply.redirect_chain, reply.context["errors"]
    return " ".join(str(message) for message in reply.context["messages"] if message.level_tag == "warning")


def test_a_provider_of_weight_0_does_not_resolve(program):
    program.register(weight=0)

    assert (resolved(), states()) == ({}, {"a": "zero_weight"})


@pytest.mark.parametrize("drain", [{"enable": "on", "weight_override": 0}, {}], ids=["weight 0", "switched off"])
def test_a_drain_holds_until_an_operator_lifts_it(admin_client, program, drain):
    Cluster.objects.create(name="checkout", service=(provider := program.register(weight=5)).service)
    save(admin_client, provider, **drain)

    program.register(weight=7)
    assert resolved() == {}
    program.post("instances/leave", client="a")
    ServiceProvider.objects.update(expire_time=timezone.now() - timedelta(days=100))
    expire_instances()
    program.register(weight=7)
    program.register("same address, new process id")
    assert resolved() == {}
    assert Agent().invoke("gateway_list_clusters")["records"][0]["active_addresses"] == []

    save(admin_client, provider, enable="on")
    assert resolved() == {"a": 7, "same address, new process id": 1}


def test_an_operators_weight_outlasts_the_apps(admin_client, program):
    save(admin_client, program.register(), enable="on", weight_override=3)

    program.post("instances/leave", client="a")
    program.register(weight=9)

    assert resolved() == {"a": 3}


def test_moving_an_app_away_from_its_service_warns_and_its_provider_says_why(admin_client, app, program):
    provider = program.register()
    assert not save(admin_client, app, name=app.name, project=app.project_id, enable="on")

    warning = save(admin_client, app, name=app.name, project=rows.project("bank").pk, enable="on")

    assert "no traffic" in warning
    assert states() == {"a": "other_project"}
    assert ">other project<" in admin_client.get(f"/admin/catalog/serviceprovider/{provider.pk}/change/").text


def test_making_a_followed_service_private_warns_and_its_cluster_says_why(admin_client, app, program):
    service = program.register().service
    Cluster.objects.create(name="own", service=service, project=app.project)
    form = {"name": service.name, "project": app.project_id, "enable": "on", "private": "on"}
    assert not save(admin_client, service, **form)
    shared = Cluster.objects.create(name="shared", service=service)

    assert "503" in save(admin_client, service, **form)

    assert "is private" in admin_client.get(f"/admin/gateway/cluster/{shared.pk}/change/").text
    assert "is private" in Agent().invoke("gateway_list_clusters")["records"][0]["problem"]


def test_apply_warns_of_what_it_leaves_cut_off_and_not_of_a_whole_move(run, tmp_path, program):
    Cluster.objects.create(name="shared", service=program.register().service)
    rows.project("bank")
    inventory, moved = tmp_path / "inventory.yaml", "apps: [{name: checkout, project: bank}]\n"
    inventory.write_text(moved + "services: [{name: checkout-api, private: true}]")
    warnings = run("apply", inventory).err
    assert ("no traffic" in warnings, "503" in warnings) == (True, True)

    inventory.write_text("services: [{name: checkout-api, project: bank}]\nclusters: [{name: shared, project: bank}]")

    assert (run("apply", inventory).err, Service.objects.get().project.name) == ("", "bank")
