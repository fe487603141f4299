from stardust_mcp.catalog.public import InstanceCommand, describe_instance_command, instance_commands_ended
from stardust_mcp.sdk import Action, Call, DataResult, Level, Need, Wait, schema


class AppGetCommand(Action):
    """The status and reply of an app command. It is one that this token sent to an instance that polls for commands."""

    name = "app_get_command"
    module = "app"
    level = Level.READ
    returns_wait = True
    input_schema = schema.params(
        "command_id",
        command_id=schema.integer("From an instance in app_send_command's result"),
        timeout=schema.timeout(0),
    )
    needs = [Need(InstanceCommand, "command_id")]
    follows_up = True

    def run(self, call: Call) -> Wait:
        command = call.one(InstanceCommand)
        data = {"app_id": command.app_id, "command": command.command, "args": command.args}
        return Wait(
            instance_commands_ended(command),
            lambda: DataResult(data | describe_instance_command(command), is_error=command.failed),
        )
