import pytest

from stardust_mcp.catalog.models import Service, ServiceProvider
from stardust_mcp.catalog.tasks import expire_instances
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.inventory.apply import apply
from tests.catalog.apps import Program, fall_silent
from tests.support import rows
from tests.support.agent import Agent
from tests.support.queries import counted_queries


def clients(result):
    return sorted(record["client"] for record in result["records"])


def resolved(agent=None, **filters):
    return clients((agent or Agent()).invoke("app_resolve_service", service_name="checkout-api", **filters))


@pytest.fixture
def stranger(db):
    return Program(rows.app("ledger", project=rows.project("bank")))


def test_any_token_and_any_app_resolves_a_registered_service(program, stranger):
    program.register(address="https://127.0.0.1:8443/api", version="1.0", tag="eu, blue", scope="prod", weight=5)

    result = Agent().invoke("app_resolve_service", service_name="Checkout-API")

    assert stranger.get("services/resolve", service_name="Checkout-API").json() == result
    assert result["records"][0].pop("update_time")
    offer = {"address": "https://127.0.0.1:8443/api", "version": "1.0", "tag": "eu,blue", "scope": "prod", "weight": 5}
    assert result["records"] == [{"service_name": "checkout-api", "client": "a", **offer}]


@pytest.mark.parametrize(
    ("lowest", "expected"),
    [
        ("1.10", ["1.10", "1.10.0+5", "2.0-SNAPSHOT", "v2.0"]),
        ("1.9.0", ["1.10", "1.10.0+5", "1.9", "2.0-SNAPSHOT", "v2.0"]),
        ("2", ["v2.0"]),
    ],
)
def test_versions_compare_as_versions(program, lowest, expected):
    for version in ("1.9", "1.10", "1.10.0+5", "2.0-SNAPSHOT", "v2.0", "latest"):
        program.register(version, version=version)

    assert resolved(min_version=lowest) == expected


def test_a_min_version_that_is_none_is_refused(db):
    assert Agent().refusal("app_resolve_service", service_name="x", min_version="new").kind == "invalid_params"


def test_a_provider_needs_every_tag_whole_and_the_scope(program):
    program.register("both", tag="eu,Blue", scope="prod")
    program.register("one", tag="eu", scope="test")
    program.register("part", tag="europe,blue")

    assert resolved(tag="blue, eu") == resolved(scope="PROD") == ["both"]


def test_only_enabled_healthy_providers_resolve_but_search_shows_all(program):
    program.register("good")
    program.register("sick", healthy=False)
    ServiceProvider.objects.filter(pk=program.register("off").pk).update(enable=False)

    assert resolved() == ["good"]
    assert clients(Agent().invoke("app_search_service")) == ["good", "off", "sick"]
    assert clients(Agent().invoke("app_search_service", enable="false")) == ["off"]
    Service.objects.update(enable=False)
    assert resolved() == []


def test_search_filters_need_no_grant(program, stranger):
    own, agent = program.register("a", tag="canary"), Agent()
    stranger.register("b", "ledger-api")

    for filters in ({"app_id": own.app_id}, {"service_id": own.service_id}, {"client": "a"}, {"keyword": "CANA"}):
        assert clients(agent.invoke("app_search_service", **filters)) == ["a"]
    assert agent.tool("get_resource", resource_type="service", resource_id=own.pk)["service_name"] == "checkout-api"


def test_another_project_cannot_take_a_name_even_when_nothing_provides_it(program, stranger):
    program.register()
    program.post("services/unregister", service_name="checkout-api", client="a")

    reply = stranger.post("services/register", service_name="CHECKOUT-API", client="x", address="127.0.0.1:2")

    assert (reply.status_code, ServiceProvider.objects.count()) == (403, 0)


def test_an_app_that_moves_to_another_project_stops_providing(program, stranger):
    program.register()
    program.app.project = stranger.app.project
    program.app.save()

    assert resolved() == []


def test_unregistering_touches_only_the_own_provider(program):
    neighbour = Program(rows.app("checkout-v2"))
    program.register("a")
    neighbour.register("a")

    neighbour.post("services/unregister", service_name="checkout-api", client="a")

    assert ServiceProvider.objects.get().app == program.app


def test_a_private_service_shows_only_within_its_project(app, program, stranger):
    apply(SYSTEM, {"services": [{"name": "checkout-api", "project": "shop", "private": "true"}]})
    program.register()

    assert resolved(Agent(app.project)) == resolved(Agent(app)) == ["a"]
    assert clients(Program(rows.app("cart")).get("services/resolve", service_name="checkout-api").json()) == ["a"]
    assert resolved(Agent(stranger.app.project)) == []
    assert stranger.get("services/resolve", service_name="checkout-api").json()["total"] == 0


@pytest.mark.parametrize("goes", ["unregisters", "falls silent"])
def test_a_provider_that_was_switched_off_is_still_off_when_it_returns(program, goes):
    ServiceProvider.objects.filter(pk=program.register().pk).update(enable=False)
    if goes == "unregisters":
        program.post("services/unregister", service_name="checkout-api", client="a")
    else:
        fall_silent()
    expire_instances()

    assert program.register().enable is False


@pytest.mark.parametrize("address", ["db.example:5432", "grpc://[::1]:50051", "https://my_host.example/v1/"])
def test_addresses_that_are_taken(program, address):
    assert program.register(address=address).address == address


@pytest.mark.parametrize(
    "address", ["host.example", "http://u:pw@host.example", "http://a b", "http://h:99999", "http://[::", "h:1\nx", ""]
)
def test_addresses_that_are_refused(program, address):
    reply = program.post("services/register", service_name="x", client="a", address=address)

    assert (reply.status_code, reply.json()["detail"][:9]) == (400, "address: ")
    assert not Service.objects.exists()


def test_a_project_cannot_claim_names_without_end(program, settings):
    settings.STARDUST_MAX_INSTANCES = 1
    program.register()
    program.post("instances/leave", client="a")

    assert program.post("services/register", service_name="more", client="a", address="h:1").status_code == 409
    assert Service.objects.count() == 1


@pytest.mark.parametrize(
    ("action", "params"),
    [("app_list_online", {}), ("app_search_service", {}), ("app_resolve_service", {"service_name": "checkout-api"})],
)
def test_lists_take_a_constant_number_of_queries(program, action, params):
    agent, counts = Agent.with_everything(), []
    for client in "abcd":
        program.post("instances/heartbeat", client=client)
        program.register(client)
        with counted_queries() as queries:
            assert agent.invoke(action, **params)["total"] == len(counts) + 1
        counts.append(len(queries))

    assert counts[1] == counts[2] == counts[3]
