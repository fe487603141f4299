import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stardust_mcp.protocol.envelope import CAPABILITIES_KEY, CLIENT_KEY, VERSION_KEY, headers_for, revision_of
from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.protocol.jsonrpc import parse
from tests.protocol.hosts import HANDSHAKE, MODERN, modern, post, tool_call
from tests.protocol.test_arguments import PARAMETERS

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

texts = st.text('a1 -.e{}[]"\\\0\n\ud800é', max_size=6)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=4)
revisions = st.sampled_from([*HANDSHAKE, MODERN, "1999-01-01"])
methods = st.sampled_from(["initialize", "ping", "server/discover", "tools/list", "tools/call"])


def some_of(fields):
    """Objects in which each field is right, missing or anything at all."""
    return st.fixed_dictionaries({}, optional={key: right | values for key, right in fields.items()})


meta = some_of({VERSION_KEY: revisions, CAPABILITIES_KEY: st.just({}), CLIENT_KEY: some_of({"name": texts})})
params = some_of({"_meta": meta, "name": st.just("echo"), "arguments": values, "protocolVersion": revisions})
requests = st.fixed_dictionaries({"jsonrpc": st.just("2.0"), "id": st.integers(), "method": methods, "params": params})
messages = some_of({"jsonrpc": st.just("2.0"), "id": texts, "method": methods, "params": params})


@seeded
@given(values | messages | st.lists(messages, max_size=3) | st.binary(), st.none() | revisions)
def test_any_body_gets_a_json_rpc_answer(body, revision):
    status, reply = post(body, headers={"MCP-Protocol-Version": revision})
    assert (status == 202) == (reply is None)
    for one in reply if isinstance(reply, list) else [reply] * bool(reply):
        without_id = [{"jsonrpc", "error"}] if revision in ("2025-11-25", "2026-07-28") else []
        assert set(one) in ({"jsonrpc", "id", "result"}, {"jsonrpc", "id", "error"}, *without_id)


@seeded
@given(requests, st.none() | revisions)
def test_any_request_is_answered_under_its_id_without_a_crash(body, revision):
    _, reply = post(body, headers={"MCP-Protocol-Version": revision, "Mcp-Method": body["method"], "Mcp-Name": "echo"})
    assert reply["id"] == body["id"]
    assert "unexpected error" not in json.dumps(reply)


@seeded
@given(
    st.dictionaries(st.sampled_from(list(PARAMETERS.schema["properties"])), values | values.map(json.dumps), max_size=2)
)
def test_arguments_are_refused_readably_or_accepted_for_good(arguments):
    try:
        accepted = PARAMETERS.accept(arguments)
    except InvalidParams as refusal:
        assert refusal.message.isprintable()
    else:
        assert PARAMETERS.accept(json.dumps(accepted)) == accepted


@seeded
@given(st.text(" a=?\r\né") | st.just("=?base64?YQ==?="))
def test_the_headers_made_for_a_message_are_safe_and_match_it(name):
    message = parse(json.dumps(modern(tool_call(name))).encode())
    headers = headers_for(message)
    assert all(value.isascii() and value.isprintable() for value in headers.values())
    assert revision_of(message, MODERN, headers.get) == MODERN
