"""What a real Traefik does with the configuration that it is served."""

import json
import threading
from collections import Counter
from contextlib import ExitStack

import pytest

from stardust_mcp.catalog import services
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.gateway import gateways, proxies
from stardust_mcp.gateway.models import Cluster, Route
from stardust_mcp.inventory.apply import apply
from tests.gateway.providers import provide
from tests.support import rows
from tests.support.agent import Agent
from tests.support.listener import Listener
from tests.support.programs import eventually
from tests.support.shop import Shop
from tests.support.traefik import Traefik


@pytest.fixture
def traefik(server, tmp_path):
    with Traefik(tmp_path, server) as started:
        yield started


@pytest.fixture
def backend():
    """Starts a server that answers with its name and the path that it was asked for."""
    with ExitStack() as stack:

        def start(name, failing=()):
            return stack.enter_context(
                Listener(lambda heard: 500 if heard.path in failing else f"{name} {heard.path}")
            ).url

        yield start


def route(name, *addresses, cluster=None, **fields):
    made = Route(
        name=name, cluster=Cluster.objects.create(name=name, addresses=list(addresses), **cluster or {}), **fields
    )
    made.full_clean()
    made.save()
    return made


def answers(traefik, path="/", **headers):
    return {traefik.ask(path, **headers).text for _ in range(6)}


@pytest.mark.slow
def test_it_proxies_to_a_deployed_app_and_stops_after_app_stop(traefik, worker, tmp_path):
    agent = Agent.with_everything(level="operate")
    with Shop(tmp_path / "shop", [rows.local_node()]) as shop:
        assert shop.ship(agent)["status"] == "succeeded"
        clusters = [{"name": "checkout", "project": "shop", "service": "checkout-api"}]
        routes = [{"name": "checkout", "cluster": "checkout", "domain": "shop.example", "path": "/checkout"}]
        apply(SYSTEM, {"clusters": clusters, "routes": routes})

        assert json.loads(traefik.wait_for(200, "/checkout").text)["pid"] == shop.answers()[0]["pid"]

        assert agent.invoke("app_stop", app_id="checkout", timeout=120)["status"] == "succeeded"
        traefik.wait_for(503, "/checkout")  # a server that it still tried would give a 502
        assert agent.invoke("gateway_list_clusters")["records"][0]["active_node_count"] == 0

        assert agent.invoke("app_start", app_id="checkout", timeout=120)["status"] == "succeeded"
        traefik.wait_for(200, "/checkout")


def test_the_most_specific_route_wins_unless_another_has_priority(traefik, backend):
    def lead(name, **fields):
        route(name, backend(name), **fields)

    lead("any")
    lead("wildcard", domain="*.example", path="/checkout/deep/down")
    lead("shop", domain="Shop.Example")
    lead("stripped", domain="shop.example", path="/checkout/", strip_prefix=True)
    lead("posts", domain="shop.example", path="/checkout", methods=["post", "PUT"])
    lead("urgent", path="/checkout/outage", priority=1)
    eventually(lambda: traefik.ask("/checkout/outage").text.startswith("urgent"))

    assert traefik.ask("/checkout/cart?x=1").text == "stripped /cart?x=1"
    assert traefik.ask("/checkout").text == "stripped /"
    assert traefik.ask("/checkouts").text == "shop /checkouts"
    assert traefik.ask("/checkout/cart", method="POST").text == "posts /checkout/cart"
    hosts = ("shop.example", "BLOG.example:80", "a.b.example", "blog-example")
    winners = [traefik.ask("/checkout/deep/down", host).text.split()[0] for host in hosts]
    assert winners == ["stripped", "wildcard", "any", "any"]


def test_removing_the_last_route_removes_it_from_traefik(traefik, backend):
    only = route("only", backend("only"))
    traefik.wait_for(200)

    Route.objects.filter(pk=only.pk).update(enable=False)

    assert traefik.wait_for(404)


def test_a_disabled_cluster_answers_503_and_does_not_fall_through(traefik, backend):
    route("any", backend("any"))
    route("shop", backend("shop"), domain="shop.example", cluster={"session_sticky": True, "health_path": "/up"})
    eventually(lambda: traefik.ask().text == "shop /")

    Cluster.objects.filter(name="shop").update(enable=False)

    traefik.wait_for(503)
    assert traefik.ask(host="blog.example").text == "any /"


def test_every_way_of_balancing_is_honoured(traefik, backend):
    servers = backend("a"), backend("b")
    for balance in Cluster.Balance.values:
        route(balance, *servers, path=f"/{balance}", cluster={"load_balance": balance})
    for balance in Cluster.Balance.values:
        traefik.wait_for(200, f"/{balance}")

    assert (len(answers(traefik, "/wrr")), len(answers(traefik, "/hrw"))) == (2, 1)


def test_a_sticky_session_stays_on_its_server(traefik, backend):
    servers = backend("a"), backend("b")
    for balance in set(Cluster.Balance.values) - {"hrw"}:
        route(balance, *servers, path=f"/{balance}", cluster={"load_balance": balance, "session_sticky": True})

        first = traefik.wait_for(200, f"/{balance}")

        assert first.cookie
        assert answers(traefik, f"/{balance}", Cookie=first.cookie) == {first.text}


def test_a_server_that_fails_its_health_check_is_left_out(traefik, backend):
    checked = {"health_path": "/up?full=1", "health_interval": 1}
    route("shop", backend("good"), backend("bad", failing=["/up?full=1"]), cluster=checked)

    assert eventually(lambda: answers(traefik) == {"good /"})


def test_providers_get_traffic_by_their_weight(traefik, backend):
    app = rows.app()
    service = services.claim(app.project, "checkout-api")
    for name, weight in (("heavy", 3), ("light", 1), ("drained", 0)):
        provide(service, app, backend(name), weight=weight)
    route("shop", cluster={"service": service})
    traefik.wait_for(200)

    assert Counter(traefik.ask().text for _ in range(16)) == {"heavy /": 12, "light /": 4}


@pytest.mark.parametrize("confirms", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_change_is_applied_once_the_wait_for_it_ends(server, tmp_path, backend, confirms):
    route("shop", backend("first"))
    with Traefik(tmp_path, server, confirms=confirms, throttle="700ms") as traefik:
        traefik.wait_for(200)

        for name in ("second", "third"):  # the throttle holds back a change that follows another
            Cluster.objects.update(addresses=[backend(name)])
            assert gateways.Traefik().await_applied(threading.Event()) == []
            assert traefik.ask().text == f"{name} /"

        assert [proxy.confirm_port for proxy in proxies.live()] == [traefik.port if confirms else 0]
