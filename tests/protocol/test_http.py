import json

import pytest

from stardust_mcp.protocol.http import Exchange
from tests.protocol.hosts import HANDSHAKE, MODERN, Host, modern, notification, post, request, tool_call


def nested(depth):
    """A tool call whose JSON is `depth` levels deep."""
    arguments = "[" * (depth - 2) + "]" * (depth - 2)
    return (
        f'{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"exit","arguments":{arguments}}}}}'.encode()
    )


@pytest.mark.parametrize("id", [0, -1, "", "7", "名", 1.5, 2**70])
def test_an_id_comes_back_as_sent(id):
    assert repr(post(request("ping", id))) == repr((200, {"jsonrpc": "2.0", "id": id, "result": {}}))


@pytest.mark.parametrize("revision", [None, "2025-11-25", MODERN])
@pytest.mark.parametrize("message", [notification("notifications/initialized"), {"id": 1, "result": {}}])
def test_a_notification_or_a_response_is_accepted_without_a_body(revision, message):
    assert post(message, headers={"MCP-Protocol-Version": revision}) == (202, None)


def test_a_byte_order_mark_is_ignored():
    assert post(json.dumps(request("ping")).encode("utf-8-sig"))[0] == 200


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "Expecting value"),
        (b"\xff{}", "utf-8"),
        (b'{"id": NaN}', "NaN"),
        pytest.param(b"[" * 8_000_000, "nested too deeply", id="deep"),
        pytest.param(b"9" * 8_000_000, "too many digits", id="long number"),
    ],
)
def test_what_is_not_json_is_a_parse_error(body, cause):
    status, reply = post(body)
    assert (status, reply["id"], reply["error"]["code"]) == (400, None, -32700)
    assert cause in reply["error"]["message"]


@pytest.mark.parametrize(
    ("body", "id"),
    [
        (7, None),
        ([], None),
        ({"jsonrpc": "2.0", "id": 1}, 1),
        ({"id": 1, "method": "ping"}, 1),
        (request("ping") | {"params": "x"}, 1),
        *[(request("ping", id), None) for id in (None, True, {}, "\ud800")],
        (b'{"jsonrpc": "2.0", "id": 1e999, "method": "ping"}', None),
    ],
)
def test_what_is_not_a_request_is_invalid(body, id):
    status, reply = post(body)
    assert (status, reply["id"], reply["error"]["code"]) == (400, id, -32600)


def test_nesting_stops_at_64_levels():
    assert post(nested(64))[0] == 200
    status, reply = post(nested(65))
    assert (status, reply["id"]) == (400, 1)
    assert "64 levels" in reply["error"]["message"]


def test_brackets_in_text_are_not_nesting():
    assert post(tool_call("echo", text="[" * 500))[1]["result"]["isError"] is False


def test_an_unknown_method_is_404_only_without_a_handshake():
    error = {"code": -32601, "message": "Method not found: nope"}
    assert post(request("nope"), "2025-11-25") == (200, {"jsonrpc": "2.0", "id": 1, "error": error})
    for method in ("nope", "ping", "initialize"):
        status, reply = post(request(method), MODERN)
        assert (status, reply["error"]["code"]) == (404, -32601)


@pytest.mark.parametrize("body", [request("tools/list"), modern(request("tools/list"), "2099-01-01")])
def test_an_unknown_revision_is_refused_with_the_supported_ones(body):
    status, reply = post(body, "2099-01-01", headers={"Mcp-Method": "tools/list"})
    assert (status, reply["error"]["code"]) == (400, -32022)
    assert reply["error"]["data"] == {"supported": [MODERN, *reversed(HANDSHAKE)], "requested": "2099-01-01"}


@pytest.mark.parametrize("key", ["protocolVersion", "clientCapabilities"])
def test_missing_metadata_is_named(key):
    body = modern(request("tools/list"))
    del body["params"]["_meta"][f"io.modelcontextprotocol/{key}"]
    status, reply = post(body, headers={"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/list"})
    assert (status, reply["error"]["code"]) == (400, -32602)
    assert key in reply["error"]["message"]


@pytest.mark.parametrize("header", ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"])
@pytest.mark.parametrize("value", [None, "2025-11-25", "=?base64?ZWNob!w==?="])
def test_a_header_that_disagrees_with_the_body_stops_the_call(header, value):
    host = Host()
    status, reply = post(tool_call("echo"), MODERN, host=host, headers={header: value})
    assert (status, reply["error"]["code"], host.calls) == (400, -32020, [])
    assert header in reply["error"]["message"]
    assert host.rejected == [("echo", reply["error"]["message"])]


def test_a_name_may_be_wrapped_in_base64():
    assert post(tool_call("回声"), MODERN, headers={"Mcp-Name": "=?base64?5Zue5aOw?="})[0] == 200


@pytest.mark.parametrize(
    ("body", "name"),
    [(notification("tools/call", name="echo"), "echo"), (request("tools/call", name=7), ""), (nested(65), "exit")],
)
def test_the_host_hears_of_a_call_that_is_not_run(body, name):
    host = Host()
    post(body, host=host)
    assert (host.calls, [rejected for rejected, _ in host.rejected]) == ([], [name])


def test_a_batch_is_answered_in_order():
    status, replies = post([tool_call("echo", 1), notification("notifications/initialized"), 7, request("ping", 2)])
    assert (status, [(reply["id"], "error" in reply) for reply in replies]) == (
        200,
        [(1, False), (None, True), (2, False)],
    )
    assert post([notification("notifications/initialized")]) == (202, None)


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-06-18", MODERN])
def test_other_revisions_have_no_batches(revision):
    host = Host()
    status, reply = post([tool_call("echo")], revision, host=host)
    assert (status, reply["error"]["code"], host.calls, len(host.rejected)) == (400, -32600, [], 1)


def test_a_batch_stops_at_32_messages():
    assert len(post([request("ping")] * 32)[1]) == 32
    assert "1 to 32" in post([request("ping")] * 33)[1]["error"]["message"]


def test_a_refused_body_keeps_its_id_and_is_reported():
    host = Host()
    reply = Exchange(json.dumps(tool_call("echo", "x")).encode(), {}.get).refuse(429, -32000, "Slow.", host, wait=3)
    error = {"code": -32000, "message": "Slow.", "data": {"wait": 3}}
    assert (reply.status, json.loads(reply.body)) == (429, {"jsonrpc": "2.0", "id": "x", "error": error})
    assert host.rejected == [("echo", "Slow.")]


@pytest.mark.parametrize(("body", "size"), [(b"nonsense", 1), (b"[]", 1), (b"[1, 2, 3]", 3)])
def test_size_counts_messages(body, size):
    assert Exchange(body, {}.get).size == size


@pytest.mark.parametrize("body", [b"{", b"[]", b'{"jsonrpc":"2.0","id":null,"method":"ping"}', b"[1]"])
@pytest.mark.parametrize("revision", ["2025-06-18", "2025-11-25", MODERN])
def test_an_error_without_an_id_has_none_where_the_schema_allows_that(revision, body):
    status, reply = post(body, headers={"MCP-Protocol-Version": revision})
    assert (status, reply.get("id", "absent")) == (400, None if revision == "2025-06-18" else "absent")
