from stardust_mcp.fleet.public import Command, cancel_command, kill_reported, was_killed
from stardust_mcp.sdk import Action, Call, Level, Need, Params, Result, Wait, schema


class NodeCancelCommand(Action):
    """Cancel a command that this token sent. A waiting one is never sent, and a running one is killed: `killed` is
    true once the node has seen all of it end, and `message` names what still runs.
    """

    name = "node_cancel_command"
    module = "node"
    level = Level.OPERATE
    returns_wait = True
    input_schema = schema.params(
        "command_id",
        command_id=schema.integer("From node_send_command or node_upgrade"),
        timeout=schema.timeout(15, "Seconds to wait for the node to confirm the kill"),
    )
    needs = [Need(Command, "command_id")]
    permissions = ["fleet.change_command"]

    def is_urgent(self, params: Params) -> bool:
        return True

    def run(self, call: Call) -> Wait:
        command = call.one(Command)
        call.audited += command.acts_on
        withdrawn = cancel_command(call.auth.actor, command)

        def result() -> Result:
            return {
                "command_id": command.pk,
                "cancelled": withdrawn and command.status == Command.Status.CANCELLED,
                "killed": was_killed(command),
                "status": command.status,
                "message": command.message,
            }

        return Wait(kill_reported(command), result)
