"""One token's view of the server: its tools, and the audited call of one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from django.db import Error as DatabaseError

from stardust_mcp.access.models import ToolSet, Usage
from stardust_mcp.access.principal import TokenPrincipal
from stardust_mcp.access.scope import GrantType, Level
from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.audit.models import Kind
from stardust_mcp.audit.record import short_name
from stardust_mcp.audit.recorder import AuditRecorder
from stardust_mcp.core.id_sets import PLATFORM
from stardust_mcp.core.masking import MASK
from stardust_mcp.core.parking import Client
from stardust_mcp.core.secret_values import last_masker, masker_at
from stardust_mcp.dispatch import registry, visible_actions
from stardust_mcp.dispatch.action import BaseAction
from stardust_mcp.dispatch.dispatcher import Caller, dispatch_resumable, recording_failure
from stardust_mcp.dispatch.replies import concealed
from stardust_mcp.endpoint import compact
from stardust_mcp.protocol.arguments import suggest
from stardust_mcp.protocol.failures import Failure, Forbidden, InvalidParams
from stardust_mcp.protocol.resumable import Resumable
from stardust_mcp.protocol.tools import DataResult, SummaryResult, Tool, ToolCall, UnknownTool

REMOTE_MODULE = "remote"
_COMMON = "Every call is audited. If one answers approval_required, show its url to the user, then repeat it unchanged."
_INCIDENT = (
    "To find a cause: node_diagnose, log_search, node_compare, node_check, monitor_query, recent_changes, and "
    "remote_files to list or read files. To fix it: the team's runbooks (list_actions with module=runbook), file_edit, "
    "config_set, app_restart, remote_services, change_revert. job_get follows a job that outlasts its call."
)
_FEWER_APPROVALS = "plan_submit needs one approval for several steps, and access_request one for some minutes."
_INSTRUCTIONS = {
    ToolSet.COMPACT: "Operates servers (nodes) and apps. search_resources finds them, with a node's tags and the paths "
    "that you may read and edit. list_actions gives the parameters of the actions named in keyword, or with "
    f"brief=true lists them all. invoke_action runs one. An exact name works wherever an id is asked for. {_INCIDENT} "
    f"{_COMMON} {_FEWER_APPROVALS}",
    ToolSet.REMOTE: f"Operates servers over SSH. remote_status lists the targets. {_COMMON}",
    ToolSet.DIRECT: f"Operates servers (nodes) and apps. An exact name works wherever an id is asked for. {_COMMON}",
}


@dataclass(frozen=True)
class McpTools:
    token: TokenPrincipal
    base_url: str
    address: str
    user_agent: str
    authenticate_again: Callable[[], TokenPrincipal]
    client: Client | None
    is_batch: bool = False
    is_throttled: bool = False

    @property
    def instructions(self) -> str:
        return _INSTRUCTIONS[ToolSet(self.token.tools)]

    def throttled(self) -> "McpTools":
        return replace(self, is_throttled=True)

    def tools(self) -> Sequence[Tool]:
        only_reads = self.token.scope.highest <= Level.READ
        if self.token.tools == ToolSet.COMPACT:
            return compact.tools(only_reads=only_reads)
        return [
            Tool(action.name, action.description, action.input_schema, read_only=only_reads or action.read_only)
            for action in visible_actions.callable_by(self.token, with_follow_ups=not only_reads)
            if self._is_tool(action)
        ]

    def greet(self, client_name: str) -> None:
        """HTTP keeps no session, so the name from the handshake is kept with the token, for the calls that follow."""
        name = short_name(client_name, last_masker())
        if name != self.token.last_client:
            with suppress(DatabaseError):
                Usage.objects.filter(token_id=self.token.actor.id or 0).update(last_client=name)

    def reject(self, call: ToolCall, reason: str) -> None:
        if not self.is_throttled:
            self._recorder(call).record_failure(InvalidParams(reason))
        elif count_failure(self.address, f"The token {self.token.actor.name!r} passed its rate limit."):
            self._recorder(call).record_failure(Forbidden(reason))  # the rest of this minute's are only counted

    def call(self, call: ToolCall) -> Resumable[DataResult | SummaryResult]:
        if not self.is_batch:
            return self._call(call)
        with recording_failure(self._recorder(call), call.name):  # the calls before this one may have taken minutes
            current = replace(self, token=self.authenticate_again())
        return current._call(call)

    def _call(self, call: ToolCall) -> Resumable[DataResult | SummaryResult]:
        caller = Caller(self.token, self.base_url, client=self.client, authenticate_again=self.authenticate_again)
        recorder = self._recorder(call)
        if self.token.tools == ToolSet.COMPACT and call.name in compact.NAMES:
            return (yield from compact.call(caller, recorder, call))
        action = visible_actions.named(self.token, call.name.lower())
        if not (action and self._is_tool(action)):
            with recording_failure(recorder, call.name):
                names = [tool.name for tool in self.tools()]
                raise UnknownTool(f"Unknown tool {call.name!r}.{suggest(call.name, names)} Tools: {', '.join(names)}.")
        try:
            arguments = action.parameters.without_client_keys(call.arguments)
            return (yield from dispatch_resumable(caller, action.name, arguments, recorder))
        except Failure as failure:
            if action.module == REMOTE_MODULE:
                return SummaryResult.from_failure(failure)
            raise

    def _recorder(self, call: ToolCall) -> AuditRecorder:
        """Names the action and hides its secret parameters at once, since the call may never be dispatched."""
        token = self.token
        origin = {"tool": call.name, "caller_ip": self.address, "user_agent": self.user_agent}
        origin["client_name"] = call.client_name or token.last_client
        recorder = AuditRecorder(token.actor, Kind.CALL, masker_at(token.secrets_stamp), **origin)
        recorder.arguments = call.arguments
        recorder.default_projects = [
            pk if kind == GrantType.PROJECT else PLATFORM for kind, pk, _ in token.scope.grants
        ]
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        invoked = arguments.get("action_name") if call.name == compact.INVOKE_ACTION else None
        if isinstance(invoked, str):
            recorder.note_action(invoked.strip().lower())
        name = (invoked if isinstance(invoked, str) else call.name).strip().lower()
        if name not in registry.actions and not registry.source_of(name):
            return recorder
        if invoked:
            envelope = {key: arguments[key] for key in ("action_name", "reason") if key in arguments}
            hidden = _without_secrets(name, arguments)
            assert isinstance(hidden, dict)
            recorder.arguments = hidden | envelope | {"params": _without_secrets(name, arguments.get("params", {}))}
        else:
            recorder.note_action(name)
            recorder.arguments = _without_secrets(name, call.arguments)
        return recorder

    def _is_tool(self, action: BaseAction[Any]) -> bool:
        tools = self.token.tools
        return tools == ToolSet.DIRECT or (tools == ToolSet.REMOTE and action.module == REMOTE_MODULE)


def _without_secrets(name: str, params: object) -> object:
    if action := registry.actions.get(name):
        return action.conceal(params)
    # Only its row says which parameters are secret, so all count until the dispatcher has found that.
    return concealed(params, list(params)) if isinstance(params, dict) else MASK
