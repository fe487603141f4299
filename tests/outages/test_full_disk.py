import errno
import json
import os
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress

import pytest
from django.db import OperationalError

from stardust_mcp.audit import backlog, chain, spool, writer
from stardust_mcp.audit.models import Entry
from tests.support.agent import Agent
from tests.support.load import post
from tests.support.machine import Machine
from tests.support.programs import eventually


@pytest.fixture
def small_disk(tmp_path):
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", tmp_path], capture_output=True)
    if mounted.returncode:
        pytest.skip(f"a tmpfs cannot be mounted: {mounted.stderr.decode().strip()}")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(path):
    with suppress(OSError), path.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def health(server):
    try:
        with urllib.request.urlopen(f"{server.url}/healthz?strict", timeout=60) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as error:
        return json.load(error) | {"code": error.code}


@pytest.mark.slow
def test_a_full_disk_is_reported_and_costs_no_result_and_no_audit_row(small_disk, tmp_path_factory):
    machine, filler, gate = Machine(small_disk / "home"), small_disk / "filler", tmp_path_factory.mktemp("gate")
    machine.apply(nodes=[{"name": "local", "kind": "local"}])
    secret, answered = machine.issue(), []
    with machine.serve("--workers", "1") as server:

        def call(action, **params):
            return post(server, secret, action, **params)[1]

        def search():
            answered.append(f"call-{len(answered)}")
            assert call("node_search", keyword=answered[-1])["total"] == 0

        command = f"touch {gate}/begun; until [ -e {gate}/open ]; do sleep 0.2; done; seq 9000"
        sent = call("node_send_command", node_id="local", command=command, timeout=0)
        eventually((gate / "begun").exists)
        fill(filler)
        while "database refused" not in server.output:  # SQLite first uses up the room that its log already has
            search()
        (gate / "open").touch()
        for _ in range(20):
            search()
        findings = {each["check"]: each for each in json.loads(machine.attempt("doctor", "--json").stdout)}
        assert findings["database"]["status"] == "failure"
        eventually(lambda: health(server)["database"] != "ok", timeout=20)
        assert health(server)["code"] == 503

        filler.unlink()
        done = call("node_get_command", command_id=sent["command_id"], timeout=60)
        assert (done["status"], done["reply"][-5:]) == ("done", "9000\n")
        eventually(lambda: not list(machine.home.glob("audit-spool/*")))
        eventually(lambda: health(server)["status"] == "ok")
    searches = [each for each in machine.audit() if each["action"] == "node_search"]
    assert sorted(json.loads(each["arguments"])["params"]["keyword"] for each in searches) == sorted(answered)
    machine.run("audit", "verify")


@pytest.fixture
def search_without_room(db, own_spool, monkeypatch):
    agent = Agent()
    monkeypatch.setattr(writer, "in_memory", backlog.Backlog())

    def refusing(error):
        def refuse(_):
            raise error

        return refuse

    def search(times):
        with monkeypatch.context() as patch:
            patch.setattr(writer, "store", refusing(OperationalError("database or disk is full")))
            patch.setattr(spool.os, "fsync", refusing(OSError(errno.ENOSPC, "No space left on device")))
            for _ in range(times):
                agent.tool("search_resources", keyword="x")

    return search


def test_what_memory_cannot_hold_either_is_counted_in_the_chain(search_without_room, monkeypatch, run):
    monkeypatch.setattr(backlog, "MAX_CHARACTERS", 2500)
    search_without_room(5)
    writer.replay_spool()
    assert (Entry.objects.filter(kind="call").count(), list(spool.folder().iterdir())) == (2, [])
    assert "3 records never reached it" in run("audit", "verify").err


def test_records_that_end_with_their_process_are_counted_by_another(search_without_room):
    search_without_room(4)
    backlog.record_losses(writer.store)
    assert (backlog.waiting(), chain.lost_records()) == (4, 0)

    os.close(writer.in_memory._tally[0])  # as the end of the process would
    backlog.record_losses(writer.store)
    assert (chain.lost_records(), list(spool.folder().iterdir())) == (4, [])


def test_drafts_that_were_left_behind_are_counted_and_removed(db, own_spool):
    spool.folder().mkdir()
    for name in "a1-begun", "a1-ended", "b2-ended":
        (draft := spool.folder() / f"{name}.draft").touch()
        os.utime(draft, (0, 0))
    writer.replay_spool()
    assert (chain.lost_records(), list(spool.folder().iterdir())) == (2, [])
