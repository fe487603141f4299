"""No body, and no arguments to any tool or action, give a 500 or an internal error."""

import json
import os

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from stardust_mcp.dispatch import registry
from stardust_mcp.endpoint import compact
from tests.support.agent import Agent
from tests.support.world import World

AWKWARD = [
    *("", " ", "\0", "a\0b", "\ud800", "é", "İ", "%", "\\", "'", "[", "-1", "1e999", "²", "9" * 30, "x" * 1000),
    *("null", "{}", "[1]", "true", "now", "9999w", "0001-01-01", "9999-12-31T23:59:59-23:59", "1.2.3", "/", "a,b"),
    *(0, 1, -1, 2**31, 2**63 - 1, 2**63, -(2**63) - 1, 10**30, 0.5, 1e308, True, False, None),
]
SCALARS = st.sampled_from(AWKWARD) | st.integers() | st.text(max_size=8)
KEYS = st.sampled_from(["", "\0", "\ud800", "value", "secret", "name", "_meta", "KEY"])
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=5)
# What is fuzzed here must never reach a shell or a signal, nor make a call wait.
HARMLESS = {"command": "true", "args": "", "timeout": 0, "confirm": False}
ADDRESSES = ("url", "host", "port")  # nor be dialled
EXAMPLES = int(os.environ.get("STARDUST_TEST_EXAMPLES", 20))


def seeded(examples):
    phases = [Phase.generate, Phase.shrink]
    return settings(
        max_examples=examples, derandomize=True, deadline=None, phases=phases, suppress_health_check=list(HealthCheck)
    )


def assert_no_crash(response, caplog):
    assert response.status_code < 500
    assert [record for record in caplog.records if record.exc_info or record.levelname == "ERROR"] == []
    assert response.status_code == 202 or isinstance(response.json(), dict | list)


@pytest.mark.parametrize("revision", [None, "2025-11-25", "2026-07-28"])
def test_any_body(db, caplog, revision):
    agent = Agent(rate=0)
    meta = {"io.modelcontextprotocol/protocolVersion": st.just(revision) | VALUES}
    meta |= {f"io.modelcontextprotocol/{key}": st.just({}) | VALUES for key in ("clientCapabilities", "clientInfo")}
    params = {
        "name": st.sampled_from(compact.NAMES) | VALUES,
        "_meta": st.fixed_dictionaries(meta) | VALUES,
        "clientInfo": st.fixed_dictionaries({"name": VALUES}) | VALUES,
    } | dict.fromkeys(["arguments", "protocolVersion", "cursor"], VALUES)
    message = st.fixed_dictionaries(
        {"jsonrpc": st.just("2.0"), "method": st.sampled_from(["tools/call", "initialize", "tools/list"]) | SCALARS},
        optional={"id": st.just(1) | VALUES, "params": st.fixed_dictionaries({}, optional=params) | VALUES},
    )

    @seeded(4 * EXAMPLES)
    @given((message | st.lists(message | VALUES, max_size=3) | VALUES).map(json.dumps) | st.binary(max_size=20))
    def check(body):
        assert_no_crash(agent.post(body, revision=revision, headers={"Mcp-Method": "tools/call"}), caplog)

    check()


@pytest.fixture
def world(db):
    return World(Agent.with_everything(rate=0))


def call(world, tool, arguments):
    return world.owner.rpc("tools/call", {"name": tool, "arguments": arguments})


@pytest.mark.parametrize("kind", registry.resource_types)
def test_any_arguments_to_the_resource_tools(world, caplog, kind):
    for value in AWKWARD:
        assert_no_crash(call(world, "get_resource", {"resource_type": kind, "resource_id": value}), caplog)
        assert_no_crash(call(world, "search_resources", {"resource_type": kind, "keyword": value}), caplog)


@pytest.mark.slow
@pytest.mark.parametrize("action", registry.actions.values(), ids=registry.actions)
def test_any_arguments_to_an_action(world, caplog, action):
    properties = action.input_schema["properties"]
    harmless = {name: value for name, value in HARMLESS.items() if name in properties}
    if "timeout" in harmless:
        harmless["timeout"] = properties["timeout"]["minimum"]
    fuzzed = [name for name in properties if name not in (*harmless, *ADDRESSES)]

    @seeded(EXAMPLES)
    @given(st.dictionaries(st.sampled_from(fuzzed), st.sampled_from(AWKWARD) | VALUES, min_size=1, max_size=2))
    def check(changes):
        params = world.params(action) | changes | harmless
        assert_no_crash(call(world, "invoke_action", {"action_name": action.name, "params": params}), caplog)

    check()
