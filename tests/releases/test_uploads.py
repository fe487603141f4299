"""Uploads from CI, with curl and through gunicorn."""

import hashlib
import json
import random
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from django.conf import settings
from django.db.models import Sum

from stardust_mcp.audit.models import Entry, FailedAttempts
from stardust_mcp.core.actor import SYSTEM
from stardust_mcp.core.secret_values import current_masker
from stardust_mcp.releases import changes, previews, upload_secrets, versions
from stardust_mcp.releases.models import DeploySet, History, Version
from tests.releases.archive_files import tar, zipped
from tests.support import rows
from tests.support.programs import require

ONE, TWO = (tar(("edition", text)).getvalue() for text in ("one", "two"))
COMMIT = "0123456789abcdef" * 2 + "01234567"


@pytest.fixture
def deploy(db):
    return DeploySet.objects.create(name="checkout", app=rows.app(), start_command="true")


@pytest.fixture
def secret(deploy):
    return upload_secrets.issue(SYSTEM, deploy)


@pytest.fixture
def curl(server, secret, tmp_path):
    def put(version, body, *, chunked=False, bearer=secret):
        file = tmp_path / hashlib.sha256(body).hexdigest()
        if not file.exists():
            file.write_bytes(body)
        argv = [require("curl"), "-sS", "--noproxy", "*", "-w", "\n%{http_code}", "-T", "-" if chunked else file]
        argv += ["-H", f"Authorization: Bearer {bearer}", f"{server.url}/api/v1/deploys/checkout/versions/{version}"]
        done = subprocess.run(argv, input=body if chunked else b"", capture_output=True, timeout=120, check=True)
        reply, status = done.stdout.rsplit(b"\n", 1)
        return int(status), json.loads(reply)

    return put


@pytest.fixture
def put(client, secret):
    def send(version, body=ONE, bearer=secret, name="checkout"):
        headers = {"Authorization": f"Bearer {bearer}"}
        return client.put(f"/api/v1/deploys/{name}/versions/{version}", body, headers=headers)

    return send


@pytest.fixture
def new_files():
    def stored():
        return {path for path in Path(settings.MEDIA_ROOT).rglob("*") if path.is_file()}

    before = stored()
    return lambda: stored() - before


def test_an_upload_is_stored_once_and_its_name_keeps_its_bytes(curl, new_files):
    stored = {"version": "1.4.2", "size": len(ONE), "hash": hashlib.sha256(ONE).hexdigest(), "commit_id": COMMIT}

    assert curl(f"1.4.2?commit={COMMIT}", ONE) == (201, stored)
    assert curl("1.4.2", ONE, chunked=True) == (200, stored)
    assert curl("1.4.2", TWO)[0] == 409

    assert [path.read_bytes() for path in new_files()] == [ONE]
    assert History.objects.get().actor_name == "upload secret of checkout"
    audited = Entry.objects.filter(action="deploy_upload").order_by("pk").values_list("outcome", "caller_ip")
    assert list(audited) == [("ok", "127.0.0.1"), ("failed", "127.0.0.1")]


def test_of_uploads_at_once_one_gets_the_name(curl, new_files):
    curl("x", ONE, bearer=""), curl("x", TWO, bearer="")  # writes the files that curl sends
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda body: curl("1", body), [ONE, TWO, ONE, TWO]))

    assert sorted(status for status, _ in replies) == [200, 201, 409, 409]
    assert len(new_files()) == Version.objects.count() == 1


def test_an_archive_may_be_larger_than_other_bodies(curl):
    text = random.Random(1).randbytes(settings.STARDUST_MAX_BODY_BYTES // 2 + 4096).hex()
    body = tar(("big", text), mode="w").getvalue()

    assert curl("1", body, bearer="wrong")[0] == 401
    status, stored = curl("1", body, chunked=True)
    assert (status, stored["hash"]) == (201, hashlib.sha256(body).hexdigest())


@pytest.mark.parametrize(
    ("header", "body", "status", "cause"),
    [
        (f"Content-Length: {len(ONE) + 1}", ONE, 400, "cut off"),
        ("Transfer-Encoding: chunked", b"%x\r\n%s\r\n" % (len(ONE), ONE), 400, "cut off"),
        (f"Content-Length: {2**40}", b"", 413, "STARDUST_MAX_ARCHIVE_BYTES"),
    ],
    ids=["cut off", "chunked without its end", "too large"],
)
def test_an_unfinished_upload_leaves_nothing(server, secret, new_files, header, body, status, cause):
    head = f"PUT /api/v1/deploys/checkout/versions/1 HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n{header}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(f"{head}Authorization: Bearer {secret}\r\n\r\n".encode() + body)
        if body:
            connection.shutdown(socket.SHUT_WR)
        with connection.makefile() as stream:
            reply = stream.read()

    assert reply.startswith(f"HTTP/1.1 {status}")
    assert cause in reply
    assert (new_files(), Version.objects.count()) == (set(), 0)


def test_bad_input_is_refused_by_its_cause(put, new_files):
    for version, body, cause in [
        ("1", b"<html>Not found</html>", "not a complete tar"),
        ("1", ONE[:-9], "not a complete tar"),
        ("1", b"", "empty"),
        ("1", tar(("../out", "x")).getvalue(), "leads outside"),
        ("-1", ONE, "version: Use letters"),
        ("1%00", ONE, "version:"),
        ("1" * 65, ONE, "64 characters"),
        ("1?commit=main", ONE, "commit: Give"),
    ]:
        reply = put(version, body)
        assert (reply.status_code, cause in reply.json()["detail"]) == (400, True), reply.json()
    DeploySet.objects.update(enable=False)
    assert put("1").status_code == 403
    assert (new_files(), Version.objects.count()) == (set(), 0)


def test_the_same_zip_is_known_again_later(put, monkeypatch):
    body = zipped(("edition", "one")).getvalue()
    assert put("1", body).status_code == 201
    later = time.time() + 10
    monkeypatch.setattr(time, "time", lambda: later)
    assert put("1", body).status_code == 200


def test_an_uploaded_name_does_not_block_the_numbering(put, deploy):
    put("9" * 18)
    assert len({versions.store(SYSTEM, deploy, tar(("a", "b"))).name for _ in range(2)}) == 2


def test_an_approver_is_told_that_the_commit_is_the_uploaders_word(shop):
    version = versions.upload(SYSTEM, shop.deploy, tar(("a", "b")), commit_id=COMMIT)
    preview = previews.rollout(shop.deploy, version.name)
    assert f"uploader says that it is commit {COMMIT}" in changes.show(preview.job, preview.steps).parts[0].text


def test_a_secret_only_uploads_to_its_set_until_it_is_replaced_or_revoked(put, deploy, secret, client, run, agent):
    DeploySet.objects.create(name="other", app=deploy.app, start_command="true")
    refused = [put("1", name="other"), put("1", name="none"), put("1", name="other", bearer="")]
    assert {(reply.status_code, reply.text) for reply in refused} == {(401, refused[0].text)}
    assert FailedAttempts.objects.aggregate(all=Sum("count"))["all"] == 3
    headers = {"Authorization": f"Bearer {secret}"}
    assert client.get("/api/v1/config", headers=headers).status_code == 401
    agent.secret = secret
    assert agent.rpc("tools/list").status_code == 401
    assert client.get("/api/v1/deploys/checkout/versions/1", headers=headers).status_code == 405
    assert current_masker().text(f"it is {secret}") == "it is [MASKED]"

    renewed = run("deploy", "issue-secret", "checkout").out.strip()
    assert (put("1").status_code, put("1", bearer=renewed).status_code) == (401, 201)
    run("deploy", "revoke-secret", "checkout")
    assert put("1", bearer=renewed).status_code == 401


def test_the_admin_issues_and_revokes_a_secret(put, deploy, admin_client):
    page = f"/admin/releases/deployset/{deploy.pk}/"
    shown = admin_client.post(f"{page}new-upload-secret/").text
    issued = re.search(r"sdup_\w{32}", shown)[0]
    assert "/api/v1/deploys/checkout/versions/VERSION" in shown
    assert put("1", bearer=issued).status_code == 201
    admin_client.post(f"{page}revoke-upload-secret/")
    assert put("1", bearer=issued).status_code == 401


def test_the_schema_describes_it(client, db):
    operation = client.get("/api/v1/schema").json()["paths"]["/api/v1/deploys/{name}/versions/{version}"]["put"]
    assert operation["security"] == [{"uploadSecret": []}]
    assert {each["name"] for each in operation["parameters"]} == {"name", "version", "commit"}
