"""What a project's admin may not do to another team."""

import pytest
from django.forms import model_to_dict

from stardust_mcp.access.scope import Level
from stardust_mcp.catalog.models import App, Service
from stardust_mcp.core.models import Receiver
from stardust_mcp.fleet.models import Node, Project
from stardust_mcp.gateway.models import Cluster, Route
from stardust_mcp.releases.models import Install, Pipeline
from tests.support.agent import Agent
from tests.teams.people import Person, url


def stored(row):
    return model_to_dict(type(row).objects.get(pk=row.pk))


@pytest.fixture
def cluster(shop):
    return Cluster.objects.create(name="shop", project=shop, addresses=["http://127.0.0.1:1"])


def test_a_member_cannot_add_a_node_or_change_how_one_is_reached(owner, node, vault):
    before = stored(node)
    connection = {"kind": "ssh", "host": "127.0.0.1", "port": 1, "user": "root", "identity_file": "/dev/null"}
    assert not owner.edit(node, remark="edited", project=vault.project, jump=vault, host_key="x", **connection)
    assert stored(node) == before | {"remark": "edited"}
    assert owner.client.get(url(Node, "add")).status_code == 403
    assert owner.press(node, "change", _saveasnew=1, name="copy").status_code == 403


def test_even_an_admin_of_both_projects_moves_nothing_between_them(owner, bank, deploy, cluster):
    owner.join(bank, "admin")
    service = Service.objects.create(name="cart", project=cluster.project)
    receiver = Receiver.objects.create(name="pager", url="json://127.0.0.1:1", project=cluster.project)
    for row in (deploy.app, cluster, service, receiver):
        assert "Moving this" in owner.edit(row, project=bank)
        assert "required" in owner.edit(row, project="")
    assert "Moving this" in owner.edit(deploy, app=App.objects.create(name="ledger", project=bank))


@pytest.mark.parametrize("role", ["", "viewer", "admin"])
def test_another_projects_node_is_no_target_or_build_node(owner, deploy, vault, role):
    if role:
        owner.join(vault.project, role)
    assert owner.edit(deploy, build_node=vault)
    assert owner.edit(deploy, **{"installs-0-node": vault})
    assert owner.edit(deploy, **{"installs-TOTAL_FORMS": 2, "installs-1-node": vault})
    assert owner.add(Pipeline, name="main", deploy=deploy, build_node=vault)
    assert not owner.add(Pipeline, name="main", deploy=deploy, build_node=Install.objects.get().node)


def test_a_member_claims_no_domain_of_another_project(owner, shop, bank, cluster):
    theirs = Cluster.objects.create(name="bank", project=bank, addresses=["http://127.0.0.1:2"])
    Route.objects.create(name="bank", project=bank, cluster=theirs, domain="www.bank.example")
    route = {"name": "shop", "project": shop, "cluster": cluster}
    for domain in ("WWW.bank.example", "*.bank.example", ""):
        assert "domain" in owner.add(Route, **route, domain=domain)
    assert owner.add(Route, **route | {"cluster": theirs}, domain="shop.example")
    assert not owner.add(Route, **route, domain="shop.example")
    assert "serves this domain" in owner.edit(Route.objects.get(name="shop"), domain="www.bank.example")


def test_a_member_claims_no_service_of_another_project(owner, shop, bank, deploy):
    theirs = Service.objects.create(name="ledger", project=bank)
    assert "another project" in owner.edit(deploy, service="Ledger")
    assert owner.add(Service, name="LEDGER", project=shop)
    assert owner.add(Cluster, name="mine", project=shop, service=theirs)


def test_a_member_sets_no_fixed_addresses(owner, shop, cluster):
    assert owner.add(Cluster, name="new", project=shop, addresses="http://127.0.0.1:2")
    assert not owner.edit(cluster, addresses="http://127.0.0.1:2")
    assert [each.addresses for each in Cluster.objects.all()] == [["http://127.0.0.1:1"]]


def test_four_eyes_and_the_approval_rules_under_it_are_the_platforms(owner, shop, node):
    assert not owner.edit(node, approval=Level.OPERATE) + owner.edit(shop, four_eyes=True)
    assert (stored(node)["approval"], stored(shop)["four_eyes"]) == (Level.OPERATE, False)
    platform = Person("platform", permissions=["change_project", "change_node"])
    assert not platform.edit(shop, four_eyes=True)
    assert not owner.edit(node, approval="") + owner.edit(shop, four_eyes=False)
    assert (stored(node)["approval"], Project.objects.get().four_eyes) == (Level.OPERATE, True)
    assert not platform.edit(node, approval="")
    assert stored(node)["approval"] is None


def test_a_member_cannot_lift_their_tokens_rate_limit(teammate, node):
    token = Agent(node, owner=teammate.user).token
    assert not teammate.edit(token, rate=0, remark="mine")
    token.refresh_from_db()
    assert (token.rate, token.remark) == (None, "mine")


def test_a_member_cannot_route_the_platforms_own_host(owner, shop, settings):
    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "stardust.example"]
    cluster = Cluster.objects.create(name="web", project=shop, addresses=["127.0.0.1:1"])
    route = Route.objects.create(name="web", project=shop, cluster=cluster, domain="shop.example")
    assert "or the platform does" in owner.edit(route, domain="stardust.example")
