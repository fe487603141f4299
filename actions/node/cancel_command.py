from stardust_mcp.fleet.public import Command, cancel_command
from stardust_mcp.sdk import Action, Call, Level, Need, Result, schema


class NodeCancelCommand(Action):
    """Cancel a command that this token sent. A waiting one is never sent, and a running one is killed."""

    name = "node_cancel_command"
    module = "node"
    level = Level.OPERATE
    input_schema = schema.params("command_id", command_id=schema.integer("From node_send_command or node_upgrade"))
    needs = [Need(Command, "command_id")]
    permissions = ["fleet.change_command"]

    def run(self, call: Call) -> Result:
        command = call.one(Command)
        call.audited += command.acts_on
        return {"command_id": command.pk, "cancelled": cancel_command(call.auth.actor, command)}
