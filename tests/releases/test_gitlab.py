import base64
import hmac
import json
import time

import pytest

from stardust_mcp.access import approvals
from stardust_mcp.access.scope import Level
from stardust_mcp.audit.models import Entry
from stardust_mcp.fleet.models import Node
from stardust_mcp.releases.models import DeploySet, Pipeline, Run
from tests.support import rows

SECRET = "Sécret of the hook"
KEY = bytes(range(32))
SIGNING_TOKEN = f"whsec_{base64.b64encode(KEY).decode()}"
BEFORE, AFTER = "1" * 40, "2" * 40
PUSH = {
    "object_kind": "push",
    "ref": "refs/heads/main",
    "before": BEFORE,
    "after": AFTER,
    "checkout_sha": AFTER,
    "commits": [{"id": AFTER, "message": "Mend the cart\n\nIt was empty."}, {"id": BEFORE, "message": "Earlier"}],
}


@pytest.fixture
def pipeline(db):
    """Its repository does not exist, so whatever asked the build node would fail."""
    node = rows.local_node("builder")
    app = rows.app(project=node.project)
    deploy = DeploySet.objects.create(name="checkout", app=app, repository="/dev/null/none", build_node=node)
    return Pipeline.objects.create(name="main", deploy=deploy, secret=SECRET)


@pytest.fixture
def deliver(client, pipeline):
    def post(headers=None, event="Push Hook", **changes):
        headers = {"X-Gitlab-Event": event} | (headers or {"X-Gitlab-Token": SECRET.encode().decode("latin-1")})
        return client.post(
            f"/hooks/pipelines/{pipeline.pk}", json.dumps(PUSH | changes), "application/json", headers=headers
        )

    return post


def signed(key=KEY, age=0):
    sent = int(time.time()) - age
    signature = base64.b64encode(hmac.digest(key, f"an-id.{sent}.{json.dumps(PUSH)}".encode(), "sha256")).decode()
    return {"webhook-id": "an-id", "webhook-timestamp": str(sent), "webhook-signature": f"v1,older v1,{signature}"}


def test_only_a_push_to_the_branch_with_the_token_starts_a_run_and_only_once(deliver):
    wrong = [deliver({"X-Gitlab-Token": token}) for token in ("", "wrong", SECRET.lower())]
    ignored = [
        deliver(after="0" * 40, checkout_sha=None, commits=[]),
        deliver(event="Tag Push Hook", object_kind="tag_push", ref="refs/tags/main"),
        deliver(event="Merge Request Hook"),
        deliver(event="System Hook"),
        deliver(ref="refs/heads/other"),
    ]
    assert [reply.status_code for reply in wrong + ignored] == [401] * 3 + [200] * 5
    assert not Run.objects.exists()

    first, again = deliver(), deliver()

    assert (first.status_code, again.status_code, again.json()["run_id"]) == (202, 200, Run.objects.get().pk)
    Pipeline.objects.update(secret="")
    assert deliver({"X-Gitlab-Token": ""}).status_code == 401


def test_a_signing_token_is_pasted_in_the_admin_and_checks_body_and_time(deliver, pipeline, admin_client):
    page = f"/admin/releases/pipeline/{pipeline.pk}/signing-token/"
    refused = admin_client.post(page, {"signing_token": SIGNING_TOKEN[:-5]}).text
    assert ("Paste all of it" in refused, SIGNING_TOKEN[:-5] in refused) == (True, False)
    assert admin_client.post(page, {"signing_token": f" {SIGNING_TOKEN}\n"}).status_code == 302
    assert "whsec_" not in str(list(Entry.objects.values()))

    wrong = [deliver(), deliver(signed(b"other")), deliver(signed(age=3600)), deliver(signed(), after=BEFORE)]
    wrong += [deliver(signed() | {"webhook-id": "other"}), deliver(signed() | {"webhook-timestamp": "²"})]
    assert {reply.status_code for reply in wrong} == {401}
    assert [deliver(signed()).status_code, deliver(signed(age=5)).status_code] == [202, 200]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "\nAccording to the push: Mend the cart"),
        (
            {"commits": 1, "head_commit": {"id": AFTER, "message": "token=hunter22"}},
            "\nAccording to the push: token=[MASKED]",
        ),
        ({"commits": [None, {"id": AFTER, "message": ["x"]}]}, ""),
    ],
)
def test_a_held_push_shows_the_message_that_it_came_with(deliver, changes, message):
    Node.objects.update(approval=Level.OPERATE)
    deliver(**changes)
    assert approvals.pending().get().previews["calls"][0]["parts"][0]["text"] == f"Commit {AFTER}{message}"
