"""The five tools of the default tool set."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stardust_mcp.access.scope import GrantType
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.dispatch import replies
from stardust_mcp.dispatch.dispatcher import Caller, dispatch_resumable, recording_failure
from stardust_mcp.endpoint import action_list, resources
from stardust_mcp.protocol.arguments import Parameters
from stardust_mcp.protocol.resumable import Resumable
from stardust_mcp.protocol.tools import DataResult, SummaryResult, Tool, ToolCall
from stardust_mcp.sdk import Params, schema

INVOKE_ACTION = "invoke_action"
LIST_ACTIONS = "list_actions"


@dataclass(frozen=True)
class _Lookup:
    """A tool that only reads the database, and so needs neither approval nor a thread of its own."""

    description: str
    parameters: Parameters
    run: Callable[[Caller, AuditRecorder, Params], dict[str, Any]]


_RESOURCE_TYPE = schema.choice("Type of resource", resources.TYPES)
_LOOKUPS = {
    "list_authorized_resources": _Lookup(
        "The projects, nodes and apps granted to this token, each with its level: read, operate or shell. "
        "A project covers all that is in it. Id 0 means all of that type.",
        Parameters(schema.params(resource_type=schema.choice("Only this type", GrantType.values))),
        resources.list_authorized,
    ),
    "search_resources": _Lookup(
        "Find projects, nodes (servers), apps, deploy sets, pipelines, services and metric sources by name, address "
        "or tag.",
        Parameters(
            schema.params(
                "keyword",
                keyword=schema.text('Part of the text, in any letter case; "" matches all', maxLength=200),
                resource_type=_RESOURCE_TYPE,
            )
        ),
        resources.search,
    ),
    "get_resource": _Lookup(
        "The details of one resource.",
        Parameters(
            schema.params(
                "resource_type", "resource_id", resource_type=_RESOURCE_TYPE, resource_id=schema.ref("resource")
            )
        ),
        resources.get,
    ),
    LIST_ACTIONS: _Lookup(
        "The actions that this token can call through invoke_action. Start with brief=true, for one line each, unless "
        "you know the names. Pass names as keyword, for their parameters. Without arguments the list is very long.",
        Parameters(
            schema.params(
                brief=schema.boolean("Only a name and one line each"),
                keyword=schema.text("Names of actions, or words to find in names and descriptions", maxLength=500),
                module=schema.text("Only this module, such as runbook, node, app or deploy", maxLength=64),
            )
        ),
        action_list.list_actions,
    ),
}
_INVOKE = Parameters(
    schema.params(
        "action_name",
        action_name=schema.text("A name from list_actions", maxLength=200),
        params={"type": "object", "description": "As the action's input_schema says", "additionalProperties": True},
        reason=schema.text("Why, in a sentence: shown to whoever approves or audits the call"),
    )
)

NAMES = (*_LOOKUPS, INVOKE_ACTION)


def tools(*, only_reads: bool) -> list[Tool]:
    return [
        *(Tool(name, tool.description, tool.parameters.schema, read_only=True) for name, tool in _LOOKUPS.items()),
        Tool(INVOKE_ACTION, "Run one action on real servers or apps.", _INVOKE.schema, read_only=only_reads),
    ]


def call(caller: Caller, recorder: AuditRecorder, tool_call: ToolCall) -> Resumable[DataResult]:
    if tool_call.name == INVOKE_ACTION:
        return (yield from _invoke_action(caller, recorder, tool_call.arguments))
    tool = _LOOKUPS[tool_call.name]
    with recording_failure(recorder, tool_call.name):
        given = tool.parameters.without_client_keys(tool_call.arguments)
        recorder.arguments = params = tool.parameters.accept(given, names=["resource_id"])
        result: DataResult | SummaryResult = DataResult(tool.run(caller, recorder, params))
        if tool_call.name != LIST_ACTIONS:  # our own text, whose schemas have properties such as "secret"
            result = replies.masked(result, recorder.masker)
    recorder.record_result(result)
    return replies.as_data(result)


def _invoke_action(caller: Caller, recorder: AuditRecorder, given: object) -> Resumable[DataResult]:
    with recording_failure(recorder, INVOKE_ACTION):
        arguments = _INVOKE.accept(_INVOKE.without_client_keys(given))
    name, reason = arguments["action_name"].strip().lower(), arguments.get("reason", "")
    recorder.envelope = arguments | {"action_name": name}
    result = yield from dispatch_resumable(caller, name, arguments.get("params"), recorder, reason=reason)
    return replies.as_data(result)
