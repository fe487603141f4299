"""The app in docs/apps.md, as a process of its own against the real server."""

import re
import subprocess
import sys

import pytest

from stardust_mcp.catalog.commands import pollers
from tests.support import load
from tests.support.agent import Agent
from tests.support.programs import eventually
from tests.support.server import ROOT


@pytest.fixture
def two_instances(server, program):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/apps.md").read_text(), re.DOTALL)[1]
    environment = {"STARDUST_URL": server.url, "APP_SECRET": program.secret}
    processes = [subprocess.Popen([sys.executable, "-c", source], env=environment) for _ in range(2)]
    try:
        eventually(lambda: pollers(program.app).count() == 2)
        yield [instance.client for instance in pollers(program.app)]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_an_app_that_polls_answers_app_send_command(server, app, two_instances):
    agent = Agent(app, level="operate")

    def send(**params):
        return load.post(server, agent.secret, "app_send_command", app_id="checkout", timeout=60, **params)[1]

    to_all = send(command="shout", args="it's $HOME")
    to_one = send(command="dance", client_id=two_instances[1])

    assert to_all["status"] == "done"
    assert {each["client"]: each["reply"] for each in to_all["instances"]} == dict.fromkeys(two_instances, "IT'S $HOME")
    assert (to_one["status"], to_one["reply"], len(to_one["instances"])) == ("error", "I know only shout.", 1)
