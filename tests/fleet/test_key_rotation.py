"""`node rotate-key`, against real sshds."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from stardust_mcp.audit.models import Entry
from stardust_mcp.core.single_run import single_run
from stardust_mcp.fleet import key_rotation, ssh_key
from stardust_mcp.fleet.connections import disconnect
from stardust_mcp.fleet.models import Node, SshKey
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.remote.key_login import fingerprint
from stardust_mcp.remote.shell import sh
from stardust_mcp.server import doctor
from tests.released.test_released import RELEASES, as_its_home
from tests.support import rows, stand_ins
from tests.support.agent import Agent
from tests.support.machine import Machine
from tests.support.programs import require
from tests.support.server import Process, manage
from tests.support.sshd import Sshd, generate_key

slow = pytest.mark.slow


@pytest.fixture
def host(db, tmp_path):
    """Starts an sshd that accepts the platform's key, and gives it a node."""
    with ExitStack() as started:

        def start(name, *, config="", env=None, **fields):
            sshd = started.enter_context(Sshd(tmp_path / name, config=config, env=env))
            sshd.keys = sshd.folder / "authorized_keys"
            sshd.authorize(ssh_key.public_key())
            sshd.node = rows.ssh_node(sshd, name, **{"identity_file": "", **fields})
            return sshd

        yield start


@pytest.fixture
def old(db, tmp_path):
    """The first key, with a copy of its private half that a rotation does not delete."""
    key = SshKey.objects.get(public=ssh_key.public_key())
    key.file = shutil.copy(ssh_key.identity_file(), tmp_path / "old-key")
    return key


@pytest.fixture
def rotate(run):
    def rotate(*flags):
        ran = run("node", "rotate-key", "--json", *flags)
        listed = json.loads(ran.out or "[]")
        ran.statuses = {row["name"]: row["status"] for row in listed}
        ran.messages = {row["name"]: row["message"] for row in listed}
        return ran

    return rotate


def accepts(sshd, identity_file):
    """Asks ssh itself, without the product."""
    settings = ["IdentitiesOnly=yes", "BatchMode=yes", "StrictHostKeyChecking=no", f"UserKnownHostsFile={os.devnull}"]
    argv = ["ssh", "-F", os.devnull, "-i", identity_file, "-p", str(sshd.port), *(f"-o{each}" for each in settings)]
    return subprocess.run([*argv, "127.0.0.1", "true"], capture_output=True, check=False).returncode == 0


def ssh_key_finding():
    return next(finding for finding in doctor.examine() if finding.check == "ssh_key")


def test_the_key_is_replaced_and_all_else_in_the_file_stays(host, old, rotate, tmp_path):
    web, real = host("web"), tmp_path / "kept elsewhere"
    before = f'# ours\r\nrestrict,from="127.0.0.1" {old.public} since May\r\n{generate_key(tmp_path / "k")}'.encode()
    real.write_bytes(before)
    real.chmod(0o640)
    if os.getuid() == 0:
        os.chown(real, 1234, 1234)
    web.keys.unlink()
    web.keys.symlink_to(real)
    was, copy, made_before = real.stat(), ssh_key.identity_file(), target_of(web.node)

    ran = rotate()

    new = SshKey.objects.get().public
    assert (ran.code, ran.statuses) == (0, {"web": "rotated"})
    assert real.read_bytes() == before.replace(old.public.split()[1].encode(), new.split()[1].encode()) != before
    now = real.stat()
    assert (web.keys.is_symlink(), now.st_mode, now.st_uid, now.st_gid) == (True, was.st_mode, was.st_uid, was.st_gid)
    assert (accepts(web, old.file), Path(copy).exists(), list(tmp_path.glob(".stardust*"))) == (False, False, [])
    assert new_connector().run(made_before, sh("echo long work"), timeout=60).stdout.text == "long work\n"
    audited = [json.loads(each.arguments) for each in Entry.objects.filter(action="node_rotate_key").order_by("pk")]
    assert [each["step"] for each in audited] == ["started", "new key accepted", "old key refused", "finished"]
    assert (audited[-1]["old"], audited[-1]["new"]) == (fingerprint(old.public), fingerprint(new))


@slow
def test_a_dry_run_changes_nothing(host, old, rotate):
    web = host("web")
    rows.ssh_node(web, "off", identity_file="", user="other", enable=False)
    before = web.keys.read_bytes()

    ran = rotate("--dry-run")

    assert (ran.code, ran.statuses) == (1, {"web": "ready", "off": "pending"})
    assert str(web.keys) in ran.messages["web"]
    assert (web.keys.read_bytes(), SshKey.objects.get().public, Entry.objects.count()) == (before, old.public, 0)


def test_nodes_that_do_not_use_the_key_are_named_and_not_dialled(old, rotate, sshd):
    rows.ssh_node(sshd, "own-key")
    for kind in ("local", "wsl"):
        Node.objects.create(name=kind, kind=kind, host="Debian", project=rows.project())
    logins = sshd.logins()

    ran = rotate()

    assert (ran.code, ran.statuses) == (0, dict.fromkeys(["own-key", "local", "wsl"], "skipped"))
    assert (sshd.logins(), SshKey.objects.get().public != old.public) == (logins, True)


def test_a_node_that_never_comes_back_is_abandoned_by_name(old, rotate, sshd):
    for name in ("gone", "deleted"):
        rows.ssh_node(sshd, name, identity_file="", user=name, enable=False)
    assert "no node named" in rotate("--abandon", "typo").err
    assert SshKey.objects.count() == 1

    ran = rotate("--abandon", "GONE")
    assert (ran.code, ran.statuses) == (1, {"gone": "pending", "deleted": "pending"})
    assert (ssh_key_finding().status, "deleted, gone" in ssh_key_finding().detail) == ("warning", True)
    new = ssh_key.public_key()

    Node.by_name("deleted").delete()
    ran = rotate("--abandon", "gone")
    assert (ran.code, ran.statuses, old.public in ran.err) == (0, {"gone": "abandoned"}, True)
    assert (SshKey.objects.get().public, ssh_key_finding().status) == (new, "ok")


def test_a_second_run_at_once_is_refused(old, rotate):
    with single_run("node rotate-key"):
        ran = rotate()
    assert (ran.code, "is running" in ran.err, SshKey.objects.get().public) == (1, True, old.public)
    assert rotate().code == 0


@slow
def test_a_host_that_is_down_keeps_the_old_key_until_the_next_run(host, old, rotate):
    gate = host("gate", config="MaxAuthTries 1")
    web, down = host("web", jump=gate.node), host("down", config="MaxAuthTries 1", jump=gate.node)
    rows.ssh_node(web, "web-twin", identity_file="", jump=gate.node, enable=False)
    rows.ssh_node(web, "web-direct", identity_file="")
    down.stop()

    ran = rotate()

    done = dict.fromkeys(["gate", "web", "web-twin", "web-direct"], "rotated")
    assert (ran.code, ran.statuses) == (1, done | {"down": "pending"})
    new = ssh_key.public_key()
    down.start()
    assert [accepts(each, old.file) for each in (gate, web, down)] == [False, False, True]
    assert web.keys.read_text().count(new) == 1
    assert Agent.with_everything().invoke("node_run_many", node_ids=["web", "down"], command="true")["succeeded"] == 2

    web.stop()  # it is finished, and holds nothing up
    host("added")
    ran = rotate()

    assert (ran.code, ran.statuses) == (0, {"down": "rotated", "added": "rotated"})
    assert (SshKey.objects.get().public, accepts(down, old.file)) == (new, False)


@slow
def test_a_node_that_is_added_or_moved_during_a_run_is_rotated_too(host, old, rotate, monkeypatch):
    web, late, moved_to = host("web"), host("late"), host("moved-to")
    Node.objects.exclude(name="web").delete()
    in_parallel = key_rotation.in_parallel

    def edit_meanwhile(*arguments):
        if Node.objects.count() == 1:
            rows.ssh_node(late, "late", identity_file="")
            Node.objects.filter(name="web").update(port=moved_to.port, host_key=[moved_to.host_key])
        return in_parallel(*arguments)

    monkeypatch.setattr(key_rotation, "in_parallel", edit_meanwhile)

    assert rotate().statuses == {"web": "rotated", "late": "rotated"}
    assert [accepts(each, old.file) for each in (late, moved_to)] == [False, False]
    assert old.public not in web.keys.read_text()


@slow
def test_another_key_that_gets_in_proves_nothing(host, old, rotate, settings, tmp_path):
    web, stranger, refusing = host("web"), host("stranger"), host("refusing")
    stranger.keys.write_text(Path(f"{stranger.identity_file}.pub").read_text())
    settings.STARDUST_SSH_CONFIG = str(tmp_path / "ssh_config")
    Path(settings.STARDUST_SSH_CONFIG).write_text(
        "".join(f"IdentityFile {each.identity_file}\n" for each in (web, stranger, refusing))
    )
    _let_sshd_ask_a_command(refusing)
    untouched = stranger.keys.read_text()

    ran = rotate()

    assert (ran.code, ran.statuses) == (1, {"web": "rotated", "stranger": "skipped", "refusing": "pending"})
    assert "AuthorizedKeysCommand" in ran.messages["refusing"]
    assert (accepts(web, old.file), stranger.keys.read_text()) == (False, untouched)

    refusing.authorize(ssh_key.public_key())
    assert "still accepted" in rotate().messages["refusing"]
    refusing.keys.write_text(ssh_key.public_key())
    assert (rotate().statuses, SshKey.objects.count()) == ({"refusing": "rotated"}, 1)


def _let_sshd_ask_a_command(sshd):
    sshd.stop()
    config = sshd.folder / "sshd_config"
    command = f"AuthorizedKeysCommand {require('cat')} {sshd.keys}\nAuthorizedKeysCommandUser {sshd.user}"
    config.write_text(f"AuthorizedKeysFile none\n{command}\n{config.read_text()}")
    sshd.start()


@slow
def test_the_old_key_goes_from_every_file_that_lists_it(host, old, rotate, tmp_path):
    files = [tmp_path / "first", tmp_path / "second"]
    for file in files:
        file.write_text(old.public)
    web = host("web", config=f"AuthorizedKeysFile {files[0]} {files[1]}")

    assert rotate().statuses == {"web": "rotated"}
    assert (accepts(web, old.file), accepts(web, ssh_key.identity_file())) == (False, True)


@slow
def test_a_host_that_cannot_be_edited_is_left_as_it_is_and_says_why(host, old, rotate, tmp_path):
    if os.getuid() == 0:  # root writes everything, until it gives that up
        stand_ins.install(
            tmp_path / "bin", "sh", f'exec {require("setpriv")} --bounding-set=-dac_override /bin/sh "$@"'
        )
    read_only = host("read-only", env={"PATH": f"{tmp_path}/bin:/usr/bin:/bin"})
    read_only.keys.chmod(0o400)
    linked, locked = host("linked"), host("locked", config="DenyUsers *")
    os.link(linked.keys, tmp_path / "link")
    hosts = [read_only, linked, locked, host("no-shell", config="ForceCommand true")]
    before = [each.keys.read_bytes() for each in hosts]

    ran = rotate()

    assert (ran.code, set(ran.statuses.values())) == (1, {"pending"})
    causes = {"read-only": "is read-only", "linked": "hard links", "locked": "was refused", "no-shell": "no shell"}
    assert [name for name, cause in causes.items() if cause not in ran.messages[name]] == [], ran.messages
    assert ([each.keys.read_bytes() for each in hosts], SshKey.objects.count()) == (before, 2)


@slow
def test_no_kill_locks_the_platform_out(host, old, run, rotate, tmp_path):
    """Each run is killed on the host, just before or just after one of the two renames of the file."""
    programs, pid, when = tmp_path / "bin", tmp_path / "pid", tmp_path / "when"
    kill = f'{{ kill -9 "$(cat {pid})"; exit 1; }}'
    script = f'read -r when <{when}\n[ "$when" != before ] || {kill}\n{require("mv")} "$@"\n{kill}'
    stand_ins.install(programs, "mv", script)
    web = host("web", env={"PATH": f"{programs}:/usr/bin:/bin"})
    seen, keys = [], set()

    for moment in ("before", "after", "before", "after"):
        when.write_text(f"{moment}\n")
        with Process("node", "rotate-key") as running:
            pid.write_text(str(running.process.pid))
            assert running.process.wait(120) == -signal.SIGKILL
        disconnect()
        assert run("node", "test", "web").code == 0
        seen.append([key in web.keys.read_text() for key in (old.public, ssh_key.public_key())])
        keys.add(ssh_key.public_key())

    assert seen == [[True, False], [True, True], [True, True], [False, True]]
    assert (rotate().code, {SshKey.objects.get().public}) == (0, keys)


KILLED_AFTER_A_WRITE = """
import os, signal
from django.core.management import call_command
from django.db import connection, transaction

def kill():
    os.kill(os.getpid(), signal.SIGKILL)

def watch(execute, sql, *rest):
    result = execute(sql, *rest)
    if sql.startswith(os.environ["WRITE"]):
        transaction.on_commit(kill) if os.environ["MOMENT"] == "committed" else kill()
    return result

with connection.execute_wrapper(watch):
    call_command("node", "rotate-key")
"""


@slow
def test_no_kill_around_a_write_to_the_database_locks_the_platform_out(host, old, run):
    web, seen = host("web"), []
    kills = [
        ('INSERT INTO "fleet_sshkey"', "committed"),
        ('INSERT INTO "fleet_rotatednode"', "committed"),
        ('DELETE FROM "fleet_sshkey"', "uncommitted"),
        ('DELETE FROM "fleet_sshkey"', "committed"),
    ]

    for write, moment in kills:
        killed = manage("shell", "--command", KILLED_AFTER_A_WRITE, WRITE=write, MOMENT=moment)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        disconnect()  # a shared connection would prove no login
        assert run("node", "test", "web").code == 0
        seen.append((SshKey.objects.count(), accepts(web, old.file)))

    assert seen == [(2, True), (2, True), (2, False), (1, False)]


@slow
def test_a_released_home_rotates_and_its_backup_in_mid_rotation_has_both_keys(new_machine, tmp_path):
    first, second = Machine(tmp_path / "first"), new_machine("second")
    as_its_home(RELEASES[0], first)
    with Sshd(tmp_path / "web") as web, Sshd(tmp_path / "down") as down:
        nodes = [
            {"name": each.folder.name, "host": "127.0.0.1", "port": each.port, "host_key": [each.host_key]}
            for each in (web, down)
        ]
        # The released nodes are at addresses that no test may dial.
        local = "from stardust_mcp.fleet.models import *; Node.objects.update(kind='local', jump=None)"
        old = first.run("node", "public-key")
        first.run("shell", "--command", local)
        first.apply(nodes=nodes)
        for each in (web, down):
            each.authorize(old)
        down.stop()
        assert "unfinished on 1 of 2" in first.attempt("node", "rotate-key").stderr
        first.run("backup", tmp_path / "backup.zip")
        down.start()

        second.run("restore", tmp_path / "backup.zip")
        second.run("node", "rotate-key")

        second.run("node", "test", "web", "down")
        assert [old in (each.folder / "authorized_keys").read_text() for each in (web, down)] == [False, False]
