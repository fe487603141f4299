"""Everyday tasks of an on-call engineer, done by an agent that has no shell and little context to spend."""

from contextlib import ExitStack

import pytest

from tests.support import official, rows
from tests.support.agent import Agent, Refused
from tests.support.sshd import Sshd

MAX_CALLS = 5
MAX_REPLY_BYTES = 16_000


class Budget:
    """What the agents of one test have used. A reply counts as its text, which is what a client shows the model."""

    def __init__(self):
        self.replies = []

    def spend(self, name, result):
        self.replies.append((name, sum(len(part.text.encode()) for part in result.content)))
        if len(self.replies) > MAX_CALLS:
            pytest.fail(f"More than {MAX_CALLS} calls: {self.replies}")
        if sum(size for _, size in self.replies) > MAX_REPLY_BYTES:
            pytest.fail(f"More than {MAX_REPLY_BYTES} bytes of replies: {self.replies}")


class OnCallAgent:
    """Has `tool`, `invoke` and `refusal` as `Agent` has, but on the official client, and within the budget."""

    def __init__(self, client, budget):
        self._client, self._budget = client, budget

    def tool(self, tool, /, **arguments):
        result = self._client.result(tool, **arguments)
        self._budget.spend(arguments.get("action_name", tool), result)
        data = result.structured_content
        if result.is_error and isinstance(data.get("error"), dict):
            raise Refused(data["error"])
        return data

    invoke = Agent.invoke
    refusal = Agent.refusal


@pytest.fixture
def on_call(server, worker):
    """`agent = on_call(level="operate")` has that level on the project `shop`, or on the rows that it is given."""
    budget = Budget()
    with ExitStack() as stack:

        def connect(*grants, level="read"):
            assert level in ("read", "operate"), "An agent on call has no shell."
            secret = Agent(*grants or [rows.project()], level=level).secret
            return OnCallAgent(stack.enter_context(official.connect(server, secret)), budget)

        yield connect


@pytest.fixture
def ssh_nodes(db, tmp_path):
    """`ssh_nodes(3, tags=["web"])` adds web-1 to web-3 to the project `shop`, each on an sshd of its own.

    The nodes share this machine's files, but each has its own home, `node.sshd.home`. `sshd` holds options for
    `Sshd`. It and each of the node's fields may be a function of the node's home.
    """
    with ExitStack() as stack:

        def start(name, options):
            folder = tmp_path / name
            fields = {key: value(folder / "home") if callable(value) else value for key, value in options.items()}
            sshd = stack.enter_context(Sshd(folder, **fields.pop("sshd", {})))
            node = rows.ssh_node(sshd, name, **fields)
            node.sshd = sshd
            return node

        yield lambda count, prefix="web", **options: [start(f"{prefix}-{n + 1}", options) for n in range(count)]
