from stardust_mcp.sdk import Action, Call, Escalate, Level, Need, Node, Reach, Result, iso, schema, sh


class OutsideGreet(Action):
    """Greet a node, and name its neighbours."""

    name = "outside_greet"
    module = "outside"
    level = Level.READ
    input_schema = schema.params(
        "node_id",
        node_id=schema.ref("node"),
        since=schema.text("A time", default="2020-01-02T03:04:05Z"),
        loudly=schema.boolean("Needs shell", default=False),
        with_neighbours=schema.boolean("Reaches the project's other nodes", default=False),
    )
    needs = [Need(Node, "node_id")]

    def reach(self, call: Call) -> Reach:
        node = call.one(Node)
        neighbours = Node.objects.filter(project=node.project).exclude(pk=node.pk)
        return Reach(touched=list(neighbours) if call.params["with_neighbours"] else [], resolved={"word": "hello"})

    def run(self, call: Call) -> Result:
        if call.params["loudly"] and call.mandate.level < Level.SHELL:
            raise Escalate(Level.SHELL, "It is loud.")
        done = call.run(call.one(Node), sh("echo @word@", word=call.reach.resolved["word"]))
        mandate = call.mandate
        return {
            "said": done.check("greet").stdout.text,
            "mandate": [mandate.actor.kind, mandate.actor.name, mandate.action, mandate.module, mandate.level.label],
            "approval_id": mandate.approval_id,
            "granted": [str(row) for row in call.reach.granted],
            "reached": [str(row) for row in call.reach.resources],
            "in_scope": sorted(node.name for node in Node.restrict(call.scope)),
            "token_id": call.scope.token_id,
            "since": iso(call.moment("since")),
        }

    def wait_seconds(self, params: dict) -> float:
        return 25
