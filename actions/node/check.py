from stardust_mcp.fleet.public import CERTIFICATE_SECONDS, Destination, check_connection, why_not_checkable
from stardust_mcp.sdk import Action, Call, Escalate, InvalidParams, Level, Need, Node, Params, Result, schema, settings


class NodeCheck(Action):
    """Test a URL, port or TLS certificate from a node. It names the stage that fails: dns, tcp, tls or http. Give
    `url`, or `host` and `port` to test only the connection. An https URL also gives the certificate's names and expiry,
    even if it is not valid. It sends one GET, without a proxy; a status from 400 up fails. No body is returned, no
    redirect followed and no query string sent. The read level reaches the node's loopback, the hosts of nodes that you
    can see, and the node's checkable_hosts (see get_resource); anything else needs shell.
    """

    name = "node_check"
    module = "node"
    level = Level.READ
    input_schema = schema.params(
        "node_id",
        node_id=schema.ref("node to connect from"),
        url=schema.text("An http:// or https:// URL"),
        host=schema.text("A name or an IP address, instead of url"),
        port=schema.integer("The TCP port on host", minimum=1, maximum=65535),
        timeout=schema.timeout(10, "Seconds that the connection and the answer may take", minimum=1),
    )
    needs = [Need(Node, "node_id")]

    def run(self, call: Call) -> Result:
        node, to = call.one(Node), _destination(call.params)
        if call.auth.level < Level.SHELL and (reason := why_not_checkable(node, to, call.visible(Node))):
            raise Escalate(Level.SHELL, reason)
        report = check_connection(call.connector, call.target(node), to, timeout=call.params["timeout"])
        return {**report, "node_id": node.pk, "node_name": node.name}

    def wait_seconds(self, params: Params) -> float:
        return float(params["timeout"] + settings.STARDUST_CONNECT_TIMEOUT + CERTIFICATE_SECONDS)


def _destination(params: Params) -> Destination:
    match [name for name in ("url", "host", "port") if params.get(name)]:
        case ["url"]:
            return Destination.of_url(params["url"])
        case ["host", "port"]:
            return Destination.of_port(params["host"], params["port"])
        case _:
            raise InvalidParams("Give either url, or both host and port.", field="url")
