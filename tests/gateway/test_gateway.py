import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from stardust_mcp.audit.models import Entry
from stardust_mcp.catalog import credentials as app_credentials
from stardust_mcp.catalog import services
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.gateway import credentials, traefik
from stardust_mcp.gateway.models import Cluster, Route
from stardust_mcp.gateway.validators import server_url
from stardust_mcp.inventory.apply import apply
from stardust_mcp.protocol.failures import Failed
from tests.gateway.providers import provide
from tests.support import rows
from tests.support.agent import Agent


@pytest.fixture
def app(db):
    return rows.app()


@pytest.fixture
def service(app):
    return services.claim(app.project, "checkout-api")


@pytest.fixture
def cluster(db):
    return Cluster.objects.create(name="fixed", addresses=["127.0.0.1:1"])


def poll(client, secret):
    return client.get("/api/v1/gateway/traefik", headers={"Authorization": f"Bearer {secret}"})


def names(agent, action, **params):
    return [record["name"] for record in agent.invoke(action, **params)["records"]]


def test_only_the_latest_proxy_secret_is_served(client, run, app):
    assert poll(client, "").status_code == 401
    earlier = credentials.issue(SYSTEM)

    latest = run("gateway", "issue-secret").out.strip()

    assert poll(client, latest).json() == {}
    others = (earlier, "", app_credentials.issue(SYSTEM, app), Agent.with_everything().secret)
    assert {poll(client, secret).status_code for secret in others} == {401}
    assert Entry.objects.filter(action="gateway_secret_issue").count() == 2


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("domain", "a.example`) || Host(`b.example"),
        ("domain", "shop.example\n"),
        ("domain", "shop.example:443"),
        ("domain", "https://shop.example"),
        ("domain", "*"),
        ("domain", "a.*.example"),
        ("domain", "bücher.example"),
        ("path", "/a`) || PathPrefix(`/"),
        ("path", '/a"'),
        ("path", "/a\n"),
        ("path", "/{id}"),
        ("path", "/a/*"),
        ("path", "/a/../b"),
        ("path", "//a"),
        ("path", "checkout"),
        ("methods", ["GET`) || Method(`POST"]),
    ],
)
def test_nothing_can_inject_into_a_rule(cluster, field, value):
    route = Route(name="odd", cluster=cluster, **{field: value})

    with pytest.raises(ValidationError) as refusal:
        route.full_clean()

    assert list(refusal.value.message_dict) == [field]
    route.save()
    assert traefik.configuration() == {}


@pytest.mark.parametrize(
    ("address", "url"),
    [
        ("web-1.example:8080", "http://web-1.example:8080"),
        ("HTTPS://Web-1.example/", "https://web-1.example"),
        ("h2c://[::1]:080", "h2c://[::1]:80"),
        ("http://web-1.example/api", None),
        ("http://user:pw@web-1.example", None),
        ("redis://web-1.example:6379", None),
        ("web-1.example:65536", None),
        ("web-1.example\n", None),
    ],
)
def test_only_addresses_that_traefik_honours_are_taken(address, url):
    assert server_url(address) == url


def test_a_cluster_counts_its_providers_and_uses_the_healthy(app, service):
    Cluster.objects.create(name="checkout", service=service)
    provide(service, app, "127.0.0.1:1")
    provide(service, app, "127.0.0.1:2", healthy=False)
    provide(service, app, "127.0.0.1:3", expire_time=timezone.now())
    provide(service, app, "redis://127.0.0.1:4")

    (record,) = Agent().invoke("gateway_list_clusters")["records"]

    assert (record["node_count"], record["active_node_count"]) == (4, 1)
    assert (record["service_name"], record["active_addresses"]) == ("checkout-api", ["http://127.0.0.1:1"])
    assert [each["reason"] for each in record["left_out"]] == ["unhealthy", "expired", "unusable_address"]


def test_the_default_strategy_is_left_out_since_traefik_before_3_4_rejects_the_key(cluster):
    Route.objects.create(name="all", cluster=cluster)

    (service,) = traefik.configuration()["http"]["services"].values()

    assert service == {"loadBalancer": {"servers": [{"url": "http://127.0.0.1:1", "weight": 1}]}}


def test_a_private_service_stays_within_its_project(app, service):
    provide(service, app, "127.0.0.1:1")
    shared = Cluster.objects.create(name="shared", service=service)
    service.private = True
    service.save()

    (record,) = Agent().invoke("gateway_list_clusters")["records"]

    assert (record["service_name"], record["node_count"], record["active_addresses"]) == (None, 0, [])
    with pytest.raises(ValidationError, match="private"):
        shared.full_clean()


def test_rows_without_a_project_are_open_and_the_others_follow_grants(cluster, app):
    Route.objects.create(name="open", cluster=cluster, domain="blog.example", enable=False)
    Route.objects.create(name="ours", cluster=cluster, project=app.project, priority=5)
    Cluster.objects.create(name="ours", project=app.project, addresses=["127.0.0.1:1"])
    member = Agent(app.project)

    assert (names(Agent(app), "gateway_list_routes"), names(Agent(app), "gateway_list_clusters")) == (
        ["open"],
        ["fixed"],
    )
    assert names(member, "gateway_list_routes") == ["ours", "open"]
    assert names(member, "gateway_list_routes", keyword="BLOG") == ["open"]
    assert names(member, "gateway_list_routes", enable=True) == names(member, "gateway_list_clusters", keyword="our")


def test_the_configuration_takes_a_constant_number_of_queries(app):
    for number in range(5):
        service = services.claim(app.project, f"service-{number}")
        provide(service, app, f"127.0.0.1:{number + 1}")
        Route.objects.create(
            name=f"路由{number}", cluster=Cluster.objects.create(name="é" * (number + 1), service=service)
        )

    with CaptureQueriesContext(connection) as queries:
        served = traefik.configuration()["http"]

    assert (len(queries), len(served["routers"]), len(served["services"])) == (2, 5, 5)


def test_an_inventory_declares_clusters_and_routes(service):
    inventory = {
        "routes": [{"name": "pay", "cluster": "Pay", "domain": "shop.example", "path": "/pay", "strip_prefix": "yes"}],
        "clusters": [{"name": "pay", "project": "shop", "service": "checkout-api", "load_balance": "P2C"}],
    }

    assert [change.verb for change in apply(SYSTEM, inventory)] == ["created", "created"]
    assert [change.verb for change in apply(SYSTEM, inventory)] == ["unchanged", "unchanged"]
    route = Route.objects.get()
    assert (route.strip_prefix, route.cluster.service, route.cluster.load_balance) == (True, service, "p2c")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({}, "either a service or addresses"),
        ({"service": "checkout-api", "addresses": ["127.0.0.1:1"]}, "either a service or addresses"),
        ({"service": "chekout"}, "no service named"),
        ({"addresses": ["ftp://a.example"]}, "addresses: 'ftp://a.example'"),
        ({"addresses": ["127.0.0.1:1"], "load_balance": "random"}, "wrr, p2c, hrw, leasttime"),
        ({"addresses": ["127.0.0.1:1"], "load_balance": "hrw", "session_sticky": "yes"}, "no cookie"),
        ({"addresses": ["127.0.0.1:1"], "health_path": "http://a.example/"}, "health_path"),
    ],
)
def test_a_bad_cluster_is_refused_with_its_cause(service, row, cause):
    with pytest.raises(Failed, match=cause):
        apply(SYSTEM, {"clusters": [{"name": "pay", **row}]})


def test_the_admin_shows_the_secret_once_with_traefiks_lines(admin_client, client):
    page = admin_client.post("/admin/gateway/route/issue-secret/")

    secret = page.context["secret"]
    assert f"Authorization: Bearer {secret}" in page.text
    assert "No proxy has fetched" in admin_client.get("/admin/gateway/route/proxy/").text
    assert poll(client, secret).status_code == 200
    assert "last fetched" in admin_client.get("/admin/gateway/route/proxy/").text
