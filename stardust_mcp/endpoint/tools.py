"""One token's view of the server: its tools, and the audited call of one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from django.db import Error as DatabaseError

from stardust_mcp.access.models import ToolSet, Usage
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.record import short_name
from stardust_mcp.core.secret_values import last_masker
from stardust_mcp.dispatch import dispatcher, registry, replies, visible_actions
from stardust_mcp.dispatch.recorder import AuditRecorder, Caller, concealed
from stardust_mcp.endpoint import compact
from stardust_mcp.protocol.arguments import suggest
from stardust_mcp.protocol.crashes import as_failure
from stardust_mcp.protocol.failures import Failure, Forbidden, InvalidParams
from stardust_mcp.protocol.tools import DataResult, SummaryResult, Tool, ToolCall, UnknownTool
from stardust_mcp.sdk import Action

REMOTE_MODULE = "remote"
_COMMON = "Every call is audited. If one answers approval_required, show its url to the user, then repeat it unchanged."
_INSTRUCTIONS = {
    ToolSet.COMPACT: "Operates servers (nodes) and apps. Find them with search_resources, read list_actions for a "
    f"module, then use invoke_action. An exact name works wherever an id is asked for. {_COMMON}",
    ToolSet.REMOTE: f"Operates servers over SSH. remote_status lists the targets. {_COMMON}",
    ToolSet.DIRECT: f"Operates servers (nodes) and apps. An exact name works wherever an id is asked for. {_COMMON}",
}


@dataclass(frozen=True)
class McpTools:
    caller: Caller
    rejects_as: type[Failure] = InvalidParams

    @property
    def instructions(self) -> str:
        return _INSTRUCTIONS[ToolSet(self.caller.token.tools)]

    def throttled(self) -> "McpTools":
        return replace(self, rejects_as=Forbidden)

    def tools(self) -> Sequence[Tool]:
        token = self.caller.token
        only_reads = token.scope.highest <= Level.READ
        if token.tools == ToolSet.COMPACT:
            return compact.tools(only_reads=only_reads)
        return [
            Tool(action.name, action.description, action.input_schema, read_only=only_reads or action.read_only)
            for action in visible_actions.callable_by(token)
            if self._is_tool(action)
        ]

    def greet(self, client_name: str) -> None:
        """HTTP keeps no session, so the name from the handshake is kept with the token, for the calls that follow."""
        name = short_name(client_name, last_masker())
        if name != self.caller.token.last_client:
            with suppress(DatabaseError):
                Usage.objects.filter(token_id=self.caller.token.id).update(last_client=name)

    def reject(self, call: ToolCall, reason: str) -> None:
        self._recorder(call).record_failure(self.rejects_as(reason))

    def call(self, call: ToolCall) -> DataResult | SummaryResult:
        recorder = self._recorder(call)
        try:
            result = self._dispatch(call, recorder)
            if call.name != compact.LIST_ACTIONS:  # our own text, whose schemas have properties such as "secret"
                result = replies.masked(result, recorder.masker)
        except Exception as error:
            failure = replies.masked_failure(_as_failure(error, call), recorder.masker)
            recorder.record_failure(failure)
            action = self._action_named(call.name)
            if action and action.module == REMOTE_MODULE:
                return SummaryResult.from_failure(failure)
            raise failure from None
        recorder.record_result(result)
        return result if self._action_named(call.name) else replies.as_data(result)

    def _dispatch(self, call: ToolCall, recorder: AuditRecorder) -> DataResult | SummaryResult:
        if action := self._action_named(call.name):
            return dispatcher.invoke(self.caller, recorder, action, call.arguments, note=lambda params: params)
        if self.caller.token.tools == ToolSet.COMPACT and call.name in compact.NAMES:
            return compact.call(self.caller, recorder, call)
        names = [tool.name for tool in self.tools()]
        raise UnknownTool(f"Unknown tool {call.name!r}.{suggest(call.name, names)} Tools: {', '.join(names)}.")

    def _recorder(self, call: ToolCall) -> AuditRecorder:
        """Names the action and hides its secret parameters at once, since the call may be refused at any step."""
        recorder = AuditRecorder(self.caller, call)
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        invoked = arguments.get("action_name") if call.name == compact.INVOKE_ACTION else None
        if isinstance(invoked, str):
            recorder.note_action(invoked.strip().lower())
        action = registry.actions.get((invoked if isinstance(invoked, str) else call.name).strip().lower())
        if action and invoked:
            hidden = concealed(arguments, action.secret_params)
            assert isinstance(hidden, dict)
            recorder.arguments = hidden | {"params": concealed(arguments.get("params", {}), action.secret_params)}
        elif action:
            recorder.note_action(action.name)
            recorder.arguments = concealed(call.arguments, action.secret_params)
        return recorder

    def _action_named(self, name: str) -> Action | None:
        action = registry.actions.get(name.lower())
        return action if action and self._is_tool(action) else None

    def _is_tool(self, action: Action) -> bool:
        tools = self.caller.token.tools
        return tools == ToolSet.DIRECT or (tools == ToolSet.REMOTE and action.module == REMOTE_MODULE)


def _as_failure(error: Exception, call: ToolCall) -> Failure:
    if isinstance(error, DatabaseError):
        return as_failure(error, call.name, told="The server's database failed")
    return as_failure(error, call.name)
