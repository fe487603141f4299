from actions._commands import preview_command, record_command
from stardust_mcp.fleet.public import command_result, commands_ended, submit_command
from stardust_mcp.sdk import Action, Call, Level, Need, Node, Params, Preview, Script, Wait, schema


class NodeSendCommand(Action):
    """Run a shell command on a node; `reply` is its stdout. If it outlasts `timeout` it goes on, and
    node_get_command follows it. For an unreachable node it stays `ready`, and runs once if the node returns in time.
    """

    name = "node_send_command"
    module = "node"
    level = Level.SHELL
    returns_wait = True
    input_schema = schema.params(
        "node_id",
        "command",
        node_id=schema.ref("node"),
        command=schema.shell_code("A POSIX sh command line", minLength=1),
        args=schema.shell_code("Appended to the command, as shell text"),
        expire=schema.expire(3600),
        timeout=schema.timeout(5),
        max_bytes=schema.max_bytes(),
    )
    needs = [Need(Node, "node_id")]

    def preview_change(self, call: Call) -> Preview:
        return preview_command("Run a command", _line(call.params), [call.one(Node)])

    def run(self, call: Call) -> Wait:
        params = call.params
        command = submit_command(
            call.auth,
            call.one(Node),
            Script.raw(_line(params)),
            command=params["command"],
            args=params.get("args", ""),
            expire=params["expire"],
            max_bytes=params["max_bytes"],
        )
        call.accepted.append(command)
        change = record_command(call, "Command", _line(params), [call.one(Node)], queued=[command])
        return Wait(commands_ended(command), lambda: command_result(command, change_id=change.pk))


def _line(params: Params) -> str:
    return f"{params['command']} {params['args']}" if params.get("args") else str(params["command"])
