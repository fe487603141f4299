"""What holds for every endpoint."""

import json

import pytest
from django.core.management import call_command
from django.db import OperationalError
from django.test import Client
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stardust_mcp.catalog.api import polling

BODIES = {
    "instances/heartbeat": {"client": "a", "version": "1", "ip": "192.0.2.1", "process_id": 1},
    "instances/leave": {"client": "a"},
    "services/register": {"client": "a", "service_name": "s", "address": "h:1", "version": "1", "scope": "x"}
    | {"tag": "a,b", "weight": 1, "healthy": True},
    "services/unregister": {"client": "a", "service_name": "s"},
    "commands/poll": {"client": "a", "wait": 0},
    "commands/1/reply": {"status": "done", "reply": "x"},
    f"commands/{10**30}/reply": {"status": "done", "reply": "x"},
}
QUERIES = {
    "services/resolve": {"service_name": "s", "min_version": "1", "tag": "a", "scope": "x"},
    "config": {"scope": "x", "wait": 0},
}
AWKWARD = [
    "",
    " ",
    "\0",
    "\ud800",
    "\n",
    "%",
    "İ",
    "1" * 5000,
    "1." * 49 + "1",
    "²",
    "http://[",
    -1,
    2**31,
    2**63,
    1e308,
]
VALUES = st.recursive(
    st.sampled_from([None, True, *AWKWARD]) | st.text() | st.floats() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "\ud800"]), inner),
    max_leaves=3,
)
SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def answered(reply):
    return reply.status_code < 400 or (reply.status_code < 500 and isinstance(reply.json()["detail"], str))


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr(polling, "wait_until", lambda news, seconds: news())


@pytest.mark.parametrize("path", BODIES)
def test_no_awkward_field_gives_a_500(program, path):
    for field in [*BODIES[path], "\ud800"]:
        for value in AWKWARD:
            assert answered(program.post(path, **BODIES[path] | {field: value})), (field, value)


@pytest.mark.slow
@settings(SEEDED, max_examples=300)
@given(path=st.sampled_from(list(BODIES)), data=st.data())
def test_no_body_gives_a_500(program, no_waiting, path, data):
    changed = st.dictionaries(st.sampled_from(list(BODIES[path])), VALUES, max_size=2).map(BODIES[path].__or__)
    body = data.draw((changed | VALUES).map(json.dumps) | st.binary())

    assert answered(program.send(path, body))


@pytest.mark.parametrize("path", QUERIES)
def test_no_query_gives_a_500(program, path):
    program.register(service_name="s", version="1", tag="a", scope="x")
    for field in QUERIES[path]:
        for value in AWKWARD:
            assert answered(program.get(path, **QUERIES[path] | {field: str(value).encode(errors="surrogatepass")}))


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "not JSON"),
        ("[" * 100_000, 400, "nested too deeply"),
        ("[" * 100 + "]" * 100, 400, "STARDUST_MAX_JSON_DEPTH"),
        ('{"client": "a"}'.encode("utf-16"), 400, "UTF-8"),
        ("", 400, "client: This field is required"),
        ('{"client": "a", "verison": "1"}', 400, "Unknown field 'verison'"),
        (" " * 200_001, 413, "STARDUST_MAX_BODY_BYTES"),
    ],
    ids=range(7),
)
def test_a_bad_body_is_refused_with_its_cause(program, settings, body, status, cause):
    settings.STARDUST_MAX_BODY_BYTES = 200_000

    reply = program.send("instances/heartbeat", body)

    assert (reply.status_code, cause in reply.json()["detail"]) == (status, True), reply.json()


def test_a_body_from_a_file_saved_on_windows_is_read(program):
    assert program.send("instances/heartbeat", '\ufeff{\r\n"client": "a"\r\n}\r\n').status_code == 200


def test_a_form_is_refused_for_its_type(program):
    assert program.send("instances/heartbeat", "client=a", "application/x-www-form-urlencoded").status_code == 415


def test_any_accept_header_gets_json(program):
    assert program.get("config", headers={"Accept": "text/html"})["Content-Type"] == "application/json"


def test_a_database_that_is_down_gives_a_503(program, monkeypatch):
    def fail(_secret):
        raise OperationalError("connection refused")

    monkeypatch.setattr("stardust_mcp.catalog.credentials.find", fail)

    reply = program.get("config")

    assert (reply.status_code, reply["Retry-After"]) == (503, "5")


def test_the_schema_is_valid_open_to_all_and_made_without_a_warning(db, tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")

    schema = Client().get("/api/v1/schema").json()

    assert schema["paths"]["/api/v1/commands/poll"]["post"]["security"] == [{"appSecret": []}]
    assert schema["components"]["schemas"]["Registration"]["required"] == ["address", "client", "service_name"]
