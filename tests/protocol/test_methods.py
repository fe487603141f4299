import json

import mcp_types
import pytest

from stardust_mcp.protocol.failures import Forbidden
from stardust_mcp.protocol.tools import SummaryResult
from tests.protocol.hosts import HANDSHAKE, MODERN, Host, post, request, tool_call

EVERY = [None, *HANDSHAKE, MODERN]


@pytest.mark.parametrize(
    ("asked", "answered"),
    [*zip(HANDSHAKE, HANDSHAKE, strict=True), *[(odd, "2025-11-25") for odd in (MODERN, "1999-01-01", None, [])]],
)
def test_initialize_confirms_only_a_known_handshake_revision(asked, answered):
    host = Host()
    _, reply = post(request("initialize", protocolVersion=asked, clientInfo={"name": "a\0b"}), host=host)
    result = mcp_types.InitializeResult.model_validate(reply["result"])
    assert (result.protocol_version, result.server_info.name) == (answered, "Stardust")
    assert (result.instructions, result.capabilities.tools.list_changed) == ("Call echo.", False)
    assert host.greeted == ["a\ufffdb"]


def test_discovery_lists_every_revision():
    _, reply = post(request("server/discover"), MODERN)
    assert sorted(mcp_types.DiscoverResult.model_validate(reply["result"]).supported_versions) == [*HANDSHAKE, MODERN]
    assert reply["result"]["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "Stardust"


@pytest.mark.parametrize(
    ("method", "key"),
    [("resources/list", "resources"), ("resources/templates/list", "resourceTemplates"), ("prompts/list", "prompts")],
)
def test_other_lists_are_empty(method, key):
    assert post(request(method))[1]["result"] == {key: []}
    modern = post(request(method), MODERN)[1]["result"]
    assert modern.items() >= {key: [], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}.items()


def test_discovery_declares_the_empty_lists_and_a_handshake_does_not():
    assert post(request("server/discover"), MODERN)[1]["result"]["capabilities"].keys() >= {"resources", "prompts"}
    assert post(request("initialize"))[1]["result"]["capabilities"].keys() == {"tools"}


@pytest.mark.parametrize(("method", "key"), [("resources/read", "uri"), ("prompts/get", "name")])
def test_an_item_of_a_declared_list_is_not_found(method, key):
    error = post(request(method, **{key: "a:b"}), MODERN, headers={"Mcp-Name": "a:b"})[1]["error"]
    assert (error["code"], error["data"]) == (-32602, {key: "a:b"})
    assert post(request(method, **{key: "a:b"}))[1]["error"]["code"] == -32601


def test_a_summary_is_one_line():
    result = post(tool_call("summary", ok=False, summary="said:\r\n```json"))[1]["result"]
    assert result["content"][0]["text"] == "FAILED: said: ```json"


def test_tools_have_annotations_from_2025_03_26():
    assert "annotations" not in post(request("tools/list"), "2024-11-05")[1]["result"]["tools"][0]
    tools = mcp_types.ListToolsResult.model_validate(post(request("tools/list"), "2025-03-26")[1]["result"]).tools
    hints = [(tool.annotations.read_only_hint, tool.annotations.destructive_hint) for tool in tools]
    assert hints == [(True, False), (False, True)]


@pytest.mark.parametrize("revision", [None, MODERN])
def test_dotted_method_names_are_aliases(revision):
    assert post(request("tools.list"), revision) == post(request("tools/list"), revision)
    assert post(request("tools.call", name="echo"), revision) == post(tool_call("echo"), revision)


@pytest.mark.parametrize("revision", EVERY)
def test_data_is_text_and_from_2025_06_18_also_structured(revision):
    status, reply = post(tool_call("echo", n="7"), revision)
    result = mcp_types.CallToolResult.model_validate(reply["result"])
    assert (status, result.is_error, [block.text for block in result.content]) == (200, False, ['{"n":7}'])
    assert result.structured_content == ({"n": 7} if revision in ("2025-06-18", "2025-11-25", MODERN) else None)


@pytest.mark.parametrize("revision", EVERY)
def test_a_command_that_failed_is_a_result(revision):
    assert post(tool_call("exit"), revision)[1]["result"]["isError"] is True


@pytest.mark.parametrize("revision", EVERY)
def test_a_summary_has_the_same_form_in_every_revision(revision):
    result = post(tool_call("summary", ok=False, summary="exit 3", data={"a": 1}), revision)[1]["result"]
    assert [block["text"] for block in result["content"]] == ["FAILED: exit 3", '```json\n{"a":1}\n```']
    assert result["isError"] is True
    result = post(tool_call("summary", ok=True, summary="fine"), revision)[1]["result"]
    assert (result["content"], result["isError"]) == ([{"type": "text", "text": "fine"}], False)


def test_a_refusal_as_a_summary_keeps_its_code_and_kind():
    expected = SummaryResult(False, "No.", {"error": {"code": -32003, "kind": "forbidden"}})
    assert SummaryResult.from_failure(Forbidden("No.")) == expected


@pytest.mark.parametrize("revision", [None, *HANDSHAKE[:-1]])
def test_a_failure_is_an_error_up_to_2025_06_18(revision):
    error = {"code": -32003, "message": "Needs operate.", "data": {"kind": "forbidden", "level": "operate"}}
    assert post(tool_call("deny"), revision) == (200, {"jsonrpc": "2.0", "id": 1, "error": error})


@pytest.mark.parametrize("revision", ["2025-11-25", MODERN])
def test_a_failure_is_a_result_from_2025_11_25(revision):
    status, reply = post(tool_call("deny"), revision)
    error = {"code": -32003, "kind": "forbidden", "message": "Needs operate.", "level": "operate"}
    assert (status, reply["result"]["isError"], reply["result"]["structuredContent"]) == (200, True, {"error": error})
    assert json.loads(reply["result"]["content"][0]["text"]) == {"error": error}


@pytest.mark.parametrize("revision", EVERY)
def test_an_unknown_tool_is_an_error_in_every_revision(revision):
    status, reply = post(tool_call("nope"), revision)
    assert (status, reply["error"]["code"]) == (400 if revision == MODERN else 200, -32602)


def test_an_unexpected_exception_gives_a_reference_to_the_log(caplog):
    _, reply = post(tool_call("crash"))
    assert reply["error"]["code"] == -32000
    assert "hunter2" not in json.dumps(reply)
    assert reply["error"]["data"]["reference"] in caplog.text
    assert "RuntimeError" in caplog.text


def test_data_that_json_cannot_hold_still_gives_strict_json():
    assert post(tool_call("odd"), "2025-06-18")[1]["result"]["structuredContent"] == {"load": None, "text": "a?"}


def test_a_request_without_a_handshake_names_its_client():
    host = Host()
    post(tool_call("echo"), MODERN, host=host)
    post(tool_call("echo"), host=host)
    assert [call.client_name for call in host.calls] == ["tester", ""]
