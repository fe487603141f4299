"""The product, installed outside the checkout as users install it. Apart from `make test`, since it is slow."""

import json
import os
import re
import subprocess
import sys
import urllib.request

import pytest

from tests.support.programs import eventually, free_port
from tests.support.server import ROOT

pytestmark = pytest.mark.timeout(900)


def built_wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder / "dist", ROOT], check=True)
    return next((folder / "dist").glob("*.whl"))


def git_url(_folder):
    return f"git+{ROOT.as_uri()}"


def fetch(url, body=None, **headers):
    with urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=60) as reply:
        return reply.read().decode()


def invoke(url, secret, action, **params):
    call = {"name": "invoke_action", "arguments": {"action_name": action, "params": params}}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}).encode()
    reply = json.loads(fetch(f"{url}/mcp", body, Authorization=f"Bearer {secret}"))
    return json.loads(reply["result"]["content"][0]["text"])


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_the_installed_demo_serves_a_styled_admin_and_runs_a_command(source, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", source(tmp_path)], check=True)
    port, log = free_port(), tmp_path / "log"
    url = f"http://127.0.0.1:{port}"
    command = [tmp_path / "venv/bin/stardust-mcp", "serve", "--demo", "--bind", f"127.0.0.1:{port}"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "DOCKER_HOST": os.environ["DOCKER_HOST"]}

    with log.open("w") as output, subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=output) as server:
        try:
            eventually(lambda: server.poll() is not None or f"{url}/admin/" in log.read_text())
            assert server.poll() is None, log.read_text()
            secret = re.search(r"sdmcp_\w{32}", log.read_text())[0]

            styles = re.findall(r'href="(/static/[^"]+\.css)"', fetch(f"{url}/"))
            assert len(styles) > 1
            assert all(fetch(url + style) for style in styles)
            sent = invoke(url, secret, "node_send_command", node_id="this-machine", command="echo hello", timeout=60)
            assert sent["reply"] == "hello\n"
            assert eventually(lambda: invoke(url, secret, "app_list_online")["total"])
        finally:
            server.terminate()

    assert server.returncode == 0, log.read_text()
    assert (tmp_path / ".local/share/stardust-mcp/stardust.sqlite3").exists()
