import shlex
from typing import Any

from actions._commands import preview_command, record_command
from stardust_mcp.releases.public import (
    Command,
    client_name,
    command_receivers,
    command_result,
    commands_ended,
    describe_instance_command,
    instance_commands_ended,
    nodes_of,
    send_app_command,
    send_instance_command,
)
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    App,
    Call,
    DataResult,
    Level,
    Need,
    Node,
    Preview,
    Result,
    Wait,
    schema,
)

_WORST_FIRST = ("running", "ready", "error", "unknown", "expired", "cancelled", "done")


class AppSendCommand(Action):
    """Send a command to one instance of an app, or to all. One of the app's named commands (see get_resource) runs in
    the current release of each install. Any other goes to the instances that poll for commands.
    """

    name = "app_send_command"
    module = "app"
    level = Level.OPERATE
    returns_wait = True
    input_schema = schema.params(
        "app_id",
        "command",
        app_id=schema.ref("app"),
        command=schema.text("The command's name", minLength=1),
        client_id=schema.text("One instance's `client`, from app_list_online"),
        args=schema.text("Passed as one argument, never read as shell code", maxLength=16 * 1024),
        expire=schema.expire(3600),
        timeout=schema.timeout(5),
    )
    needs = [Need(App, "app_id")]

    def affects(self, call: Call) -> AffectedResources:
        app, name = call.one(App), call.params["command"]
        if name not in app.commands:  # an instance that polls may be running on any of these
            return AffectedResources(touched=list(nodes_of(app).filter(enable=True)))
        nodes = [install.node for install in command_receivers(app, call.params.get("client_id") or None)]
        return AffectedResources(touched=nodes, resolved={"command": app.commands[name]})

    def preview_change(self, call: Call) -> Preview:
        app, name = call.one(App), call.params["command"]
        if name not in app.commands:
            return preview_command(f"Send a command to the instances of {app} that poll", _line(call), [])
        nodes = [node for node in call.affected.touched if isinstance(node, Node)]
        return preview_command(f"Run the command {name} of {app}", _line(call), nodes)

    def run(self, call: Call) -> Wait:
        app = call.one(App)
        return _run_on_installs(call, app) if call.params["command"] in app.commands else _send_to_pollers(call, app)


def _result(call: Call, app: App, instances: list[dict[str, Any]]) -> Result:
    status = min((each["status"] for each in instances), key=_WORST_FIRST.index)
    data = {
        "app_id": app.pk,
        "app_name": app.name,
        "command": call.params["command"],
        "args": call.params.get("args", ""),
        "status": status,
        "reply": next(each["reply"] for each in instances if each["status"] == status),
        "change_id": call.changes[0].pk,
        "instances": instances,
    }
    return DataResult(data, is_error=status not in (*Command.OPEN, Command.Status.DONE))


def _line(call: Call) -> str:
    name, args = call.params["command"], call.params.get("args")
    code: str = call.one(App).commands.get(name, name).strip()
    return f"{code} {shlex.quote(args)}" if args else code


def _run_on_installs(call: Call, app: App) -> Wait:
    params = call.params
    receivers = command_receivers(app, params.get("client_id") or None)
    targets = [install for install in receivers if install.node in call.affected.touched]
    sent = send_app_command(call.auth, app, targets, params["command"], params.get("args", ""), params["expire"])
    call.accepted += sent
    nodes = [install.node for install in targets]
    record_command(call, f"Command {params['command']} of {app}", _line(call), nodes, app=app, queued=sent)

    def result() -> Result:
        pairs = zip(targets, sent, strict=True)
        return _result(call, app, [{"client": client_name(to)} | command_result(each).data for to, each in pairs])

    return Wait(commands_ended(*sent), result)


def _send_to_pollers(call: Call, app: App) -> Wait:
    params = call.params
    options = {"args": params.get("args", ""), "client": params.get("client_id"), "expire": params["expire"]}
    sent = send_instance_command(call.auth, app, params["command"], **options)
    call.accepted += sent
    record_command(call, f"Command to the instances of {app}", _line(call), [], app=app, queued=sent)
    return Wait(instance_commands_ended(*sent), lambda: _result(call, app, list(map(describe_instance_command, sent))))
