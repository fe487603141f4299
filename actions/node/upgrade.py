from actions._commands import preview_command, record_command
from stardust_mcp.fleet.public import command_result, commands_ended, submit_command
from stardust_mcp.sdk import (
    Action,
    AffectedResources,
    Call,
    InvalidParams,
    Level,
    Need,
    Node,
    Preview,
    Script,
    Wait,
    schema,
    sh,
)

# dnf exits with 100 when there are upgrades. The package lists are read as they are: refreshing them needs root.
_CHECK = sh(
    """export LC_ALL=C
if command -v apt-get >/dev/null; then
  plan=$(apt-get --simulate -o Debug::NoLocking=1 dist-upgrade) || exit
  printf '%s\\n' "$plan" | grep -E '^(Inst |[0-9]+ upgraded)'
elif command -v dnf >/dev/null; then
  dnf --quiet check-update || [ $? = 100 ]
elif command -v apk >/dev/null; then
  apk version -l '<'
else
  echo 'None of apt, dnf and apk is installed.' >&2; exit 127
fi"""
)


class NodeUpgrade(Action):
    """List or install a node's pending package upgrades. Without `channel` it installs nothing. With it, it runs that
    one of the node's upgrade_channels (see get_resource). node_get_command follows it.
    """

    name = "node_upgrade"
    module = "node"
    level = Level.OPERATE
    returns_wait = True
    input_schema = schema.params(
        "node_id",
        node_id=schema.ref("node"),
        channel=schema.text("The name of an upgrade channel of the node"),
        expire=schema.expire(600),
        timeout=schema.timeout(0),
    )
    needs = [Need(Node, "node_id")]

    def affects(self, call: Call) -> AffectedResources:
        channels, channel = call.one(Node).upgrade_channels, call.params.get("channel")
        if channel and channel not in channels:
            known = ", ".join(channels) or "none"
            raise InvalidParams(f"The node has no upgrade channel {channel!r}. It has: {known}.", field="channel")
        return AffectedResources(resolved={"command": channels[channel]} if channel else {})

    def preview_change(self, call: Call) -> Preview:
        node = call.one(Node)
        if own := call.affected.resolved.get("command"):
            return preview_command(f"Upgrade by the channel {call.params['channel']}", own, [node])
        return Preview(f"List the pending upgrades of {node}. It changes nothing", revertible=True)

    def run(self, call: Call) -> Wait:
        params, own = call.params, call.affected.resolved.get("command")
        command = submit_command(
            call.auth,
            call.one(Node),
            Script.raw(own) if own else _CHECK,
            command=own or "(check for upgrades)",
            expire=params["expire"],
        )
        call.accepted.append(command)
        summary, node = f"Upgrade by the channel {params.get('channel')}", call.one(Node)
        change_id = record_command(call, summary, own, [node], queued=[command]).pk if own else None
        extra = {"channel": params.get("channel"), "change_id": change_id}
        return Wait(commands_ended(command), lambda: command_result(command, **extra))
