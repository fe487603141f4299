from stardust_mcp.fleet.public import Command, command_result, commands_ended
from stardust_mcp.sdk import Action, Call, Level, Need, Wait, schema


class NodeGetCommand(Action):
    """The status and output of a node command. It is one that this token sent, and may still be running."""

    name = "node_get_command"
    module = "node"
    level = Level.READ
    returns_wait = True
    input_schema = schema.params(
        "command_id", command_id=schema.integer("From node_send_command or node_upgrade"), timeout=schema.timeout(0)
    )
    needs = [Need(Command, "command_id")]
    follows_up = True

    def run(self, call: Call) -> Wait:
        command = call.one(Command)
        return Wait(commands_ended(command), lambda: command_result(command))
