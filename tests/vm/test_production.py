"""The server under the manual's own unit."""

import json
import shlex
import subprocess
import sys

import pytest

from tests.releases.archive_files import tar
from tests.support.machine import Machine
from tests.support.programs import eventually
from tests.vm.machine import ROOT
from tests.vm.manual import example

_INSTALL = """cd /opt/stardust/lib/python3.11/site-packages
tar -xz
sed '1c #!/opt/stardust/bin/python' bin/stardust-mcp >/opt/stardust/bin/stardust-mcp
chmod +x /opt/stardust/bin/stardust-mcp"""


def packed(folder):
    return subprocess.run(["tar", "-czC", folder, "."], capture_output=True, check=True).stdout


@pytest.fixture
def token(vm, tmp_path):
    """Installs the server, with an app for a local node and an ssh node. The home is made here, where that is quick."""
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", tmp_path / "site", ROOT], check=True
    )
    vm.run(_INSTALL, packed(tmp_path / "site"))

    here = Machine(tmp_path / "home")
    ssh = {"host": "127.0.0.1", "user": "deploy", "host_key": [vm.host_key]}
    targets = [{"node": "local", "directory": "/var/lib/stardust/app"}, {"node": "ssh", "directory": "/srv/app"}]
    here.apply(
        nodes=[{"name": "local", "kind": "local"}, {"name": "ssh", **ssh}],
        apps=[{"name": "app"}],
        deploys=[{"name": "app", "start_command": "sleep 9999", "health_timeout": 300, "targets": targets}],
    )
    (tmp_path / "app.tar").write_bytes(tar(("readme", "")).read())
    here.run("deploy", "upload", "app", tmp_path / "app.tar")
    vm.run("cat >>/etc/ssh/authorized_keys", f"{here.run('node', 'public-key')}\n".encode())
    secret = here.issue()

    vm.run(example("production.md", "useradd").splitlines()[0])
    vm.run("cd /var/lib/stardust; mkdir home; tar -xzC home; chown -R stardust: home", packed(here.home))
    patience = "STARDUST_CONNECT_TIMEOUT=120\nSTARDUST_PROBE_INTERVAL=600\n"
    vm.write("/etc/stardust.env", example("production.md", "STARDUST_TRUSTED_PROXIES=") + patience)
    vm.write("/etc/systemd/system/stardust.service", example("production.md", "[Unit]"))
    yield secret
    print(vm.run("systemctl stop stardust; journalctl --unit stardust --lines 50; userdel --force --remove stardust"))


def fetch(vm, path, *options):
    """As the manual's TLS proxy would."""
    proxied = ["-H", "Host: stardust.example.com", "-H", "X-Forwarded-Proto: https"]
    return vm.run(shlex.join(["curl", "-s", *proxied, *options, f"http://127.0.0.1:6600{path}"]))


def app_users(vm):
    return sorted(vm.run("ps -C sleep -o user= -o args= | awk '$3 == 9999 { print $1 }'").split())


def test_the_unit_serves_and_its_stop_ends_the_apps_of_local_nodes_alone(vm, token):
    vm.run("systemctl daemon-reload; systemctl start stardust")
    vm.run("until curl -so /dev/null 127.0.0.1:6600; do systemctl is-active stardust; sleep 10; done")
    eventually(lambda: fetch(vm, "/healthz?strict", "-o/dev/null", "-w%{http_code}") == "200", timeout=900)
    arguments = {"action_name": "deploy_rollout", "params": {"deploy_id": "app", "timeout": 600}}
    call = {"name": "invoke_action", "arguments": arguments}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    headers = ["-H", f"Authorization: Bearer {token}", "-H", "MCP-Protocol-Version: 2025-11-25"]
    job = json.loads(fetch(vm, "/mcp", *headers, "--json", body))["result"]["structuredContent"]
    assert (job["status"], app_users(vm)) == ("succeeded", ["deploy", "stardust"]), job
    assert vm.run("systemctl show --value -p NRestarts stardust") == "0"

    vm.run("systemctl stop stardust")

    assert (vm.run("systemctl show --value -p Result stardust"), app_users(vm)) == ("success", ["deploy"])
    vm.run("kill $(cat /srv/app/app.pid)")
