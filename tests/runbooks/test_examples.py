"""The runbooks in examples/runbooks.yaml."""

import os
import shutil
import subprocess
import urllib.request
from contextlib import suppress

import pytest

from tests.runbooks.examples import apply_examples
from tests.runbooks.writing import approve, outputs
from tests.support import rows, stand_ins
from tests.support.programs import eventually, free_port, require
from tests.support.sshd import Sshd


@pytest.fixture
def programs(db, tmp_path):
    """The folder at the front of the PATH of the node web-1."""
    folder = tmp_path / "bin"
    stand_ins.sudo(folder, wants_password=False)
    with Sshd(tmp_path / "sshd", env={"PATH": f"{folder}:{os.environ['PATH']}"}) as sshd:
        rows.ssh_node(sshd, tags=["web"])
        yield folder


@pytest.mark.parametrize("tools", ["gnu", "busybox"])
def test_free_log_disk_takes_only_deleted_and_old_rotated_logs_of_its_folder(worker, agent, programs, tmp_path, tools):
    if tools == "busybox":
        stand_ins.busybox(programs)
    logs = tmp_path / "log"
    logs.mkdir()
    apply_examples({"/var/log": logs})
    old, kept = ["a.log.2.gz", "a.log.1", "messages-20240131"], ["a.log", "mysql-bin.000001", "x (deleted)"]
    for name in (*old, *kept, "new.log.1"):
        (logs / name).write_text("lines")
        if name != "new.log.1":
            os.utime(logs / name, (0, 0))
    paths = [logs / "held.log", tmp_path / "log-elsewhere", logs / "system.journal", logs / "x (deleted)"]
    held = [os.open(path, os.O_RDWR | os.O_CREAT) for path in paths]
    try:
        for descriptor, path in zip(held[:3], paths, strict=False):
            os.write(descriptor, b"lines")
            path.unlink()

        (preview,) = outputs(agent.invoke("runbook_free_log_disk", dry_run=True))
        assert (preview.count("Would empty"), preview.count("Would remove"), os.fstat(held[0]).st_size) == (1, 3, 5)
        result = agent.invoke("runbook_free_log_disk", max_used=100)

        assert result["status"] == "succeeded", result
        assert [os.fstat(descriptor).st_size for descriptor in held] == [0, 5, 5, 5]
        assert {path.name for path in logs.iterdir()} == {*kept, "new.log.1"}
    finally:
        for descriptor in held:
            os.close(descriptor)


class Nginx:
    """A real nginx, as the unit nginx of a real systemd."""

    def __init__(self, systemd, programs, folder):
        self.port, self.folder = free_port(), folder
        command = f"{require('nginx')} -p {folder} -e {folder}/error.log -c {folder}/nginx.conf"
        self.configure("return 200 one;")
        stand_ins.install(programs, "nginx", f'exec {command} "$@"')
        systemd.install(programs)
        systemd.add("nginx", f"ExecStart={command}", f"ExecReload={shutil.which('kill')} -HUP $MAINPID")
        systemd.systemctl("start", "nginx")
        eventually(self.answer)

    def configure(self, directive):
        temporary = "".join(f"{each}_temp_path .;" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        server = f"server {{ listen 127.0.0.1:{self.port}; {directive} }}"
        http = f"http {{ access_log off; {temporary} {server} }}"
        (self.folder / "nginx.conf").write_text(f"daemon off; user root; pid nginx.pid; events {{}} {http}")

    def answer(self):
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{self.port}/", timeout=30) as reply:
            return reply.read().decode()


@pytest.fixture
def nginx(systemd, programs, tmp_path):
    (tmp_path / "nginx").mkdir()
    return Nginx(systemd, programs, tmp_path / "nginx")


@pytest.mark.slow
def test_reload_service_reloads_only_a_config_that_passes(worker, agent, nginx, programs):
    apply_examples()
    nginx.configure("retrun 200 two;")
    for dry_run in (True, False):
        (node,) = agent.invoke("runbook_reload_service", service="nginx", dry_run=dry_run)["nodes"]
        assert (node["status"], 'unknown directive "retrun"' in node["output"]) == ("failed", True)
    assert stand_ins.calls(programs, "systemctl") == []

    nginx.configure("return 200 two;")
    assert agent.invoke("runbook_reload_service", service="nginx")["status"] == "succeeded"
    eventually(lambda: nginx.answer() == "two")


@pytest.mark.slow
def test_renew_certificate_succeeds_only_once_the_certificate_lasts(worker, agent, nginx, programs, tmp_path):
    """certbot needs a certificate authority, so a stand-in issues the certificate."""
    live = tmp_path / "live/shop.test"
    live.mkdir(parents=True)
    apply_examples({"/etc/letsencrypt": tmp_path})
    issue = f"{require('openssl')} req -x509 -newkey ed25519 -nodes -subj /CN=shop.test -keyout {live}/key.pem"
    subprocess.run([*issue.split(), "-out", live / "cert.pem", "-days", "2"], check=True, capture_output=True)

    def renew():
        approve(agent.refusal("runbook_renew_certificate", name="shop.test"))
        return agent.invoke("runbook_renew_certificate", name="shop.test")

    assert "notAfter=" in outputs(agent.invoke("runbook_renew_certificate", name="shop.test", dry_run=True))[0]
    assert agent.refusal("runbook_renew_certificate", name="../../etc").kind == "invalid_params"
    stand_ins.install(programs, "certbot", "echo Not yet due")
    assert "the check (verify) exited with 1" in renew()["message"]
    stand_ins.install(programs, "certbot", f"{issue} -out {live}/cert.pem -days 90")
    assert renew()["status"] == "succeeded"
    assert stand_ins.calls(programs, "certbot")[-1].endswith("--cert-name shop.test")
