from stardust_mcp.catalog.public import InstanceCommand, describe_instance_command, wait_for_instance_commands
from stardust_mcp.sdk import Action, Call, DataResult, Level, Need, Result, schema


class AppGetCommand(Action):
    """The status and reply of an app command. It is one that this token sent to an instance that polls for commands."""

    name = "app_get_command"
    module = "app"
    level = Level.READ
    input_schema = schema.params(
        "command_id",
        command_id=schema.integer("From an instance in app_send_command's result"),
        timeout=schema.timeout(0),
    )
    needs = [Need(InstanceCommand, "command_id")]
    follows_up = True

    def run(self, call: Call) -> Result:
        (command,) = wait_for_instance_commands([call.one(InstanceCommand)], call.params["timeout"], call.cancelled)
        data = {"app_id": command.app_id, "command": command.command, "args": command.args}
        return DataResult(data | describe_instance_command(command), is_error=command.failed)
