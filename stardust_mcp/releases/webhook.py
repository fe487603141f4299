"""POST /hooks/pipelines/<id>: the push events of GitHub, GitLab, Gitea and Forgejo."""

import hashlib
import json
import re
from typing import Any
from urllib.parse import parse_qs

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.http import HttpRequest, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from stardust_mcp.audit.attempts import count_failure
from stardust_mcp.core.addresses import caller_address, public_url
from stardust_mcp.protocol.failures import Busy, Failure
from stardust_mcp.releases import pushes
from stardust_mcp.releases.models import Pipeline
from stardust_mcp.releases.webhook_auth import first_header, is_authentic

_EVENT_HEADERS = ("X-GitHub-Event", "X-Gitea-Event", "X-Forgejo-Event", "X-Gitlab-Event")
_COMMIT = re.compile(r"[0-9a-f]{40,64}")


@csrf_exempt
@require_POST
def receive_push(request: HttpRequest, pipeline_id: int) -> JsonResponse:
    try:
        body = request.body
    except RequestDataTooBig:
        return _reply(
            413, f"The body is larger than {settings.STARDUST_MAX_BODY_BYTES} bytes (STARDUST_MAX_BODY_BYTES)."
        )
    pipeline = Pipeline.objects.filter(pk=pipeline_id).select_related("deploy__app").first()
    if pipeline is None or not is_authentic(request, body, pipeline.secret):
        count_failure(caller_address(request), "A webhook's signature did not match.")
        return _reply(
            401, "The signature or token does not match or is out of date, or there is no such pipeline with a secret."
        )
    if first_header(request, _EVENT_HEADERS) not in ("", "push", "push hook"):
        return _reply(200, "Ignored: it is not a push.")
    if (push := _parse(body)) is None:
        return _reply(400, "The body is not a JSON object.")
    commit = str(push.get("after") or "")
    if push.get("ref") != f"refs/heads/{pipeline.branch_in_use}":
        return _reply(200, f"Ignored: this pipeline follows {pipeline.branch_in_use}.")
    if push.get("deleted") is True or set(commit) == {"0"}:
        return _reply(200, "Ignored: the branch was deleted.")
    commit, message = (commit, _message_of(push, commit)) if _COMMIT.fullmatch(commit) else ("", "")
    try:
        run, is_new = pushes.start_run(pipeline, commit, hashlib.sha256(body).hexdigest(), public_url(request), message)
    except Failure as refusal:
        return _reply(429 if isinstance(refusal, Busy) else 409, refusal.message)
    if not is_new:
        return _reply(200, "This push was delivered before.", run_id=run.pk)
    return _reply(202, run.message or "A run was submitted.", run_id=run.pk)


def _message_of(push: dict[str, Any], commit: str) -> str:
    """GitLab sends no `head_commit`, and the others cut `commits` short."""
    listed = push.get("commits")
    for each in [push.get("head_commit"), *(listed if isinstance(listed, list) else [])]:
        if isinstance(each, dict) and each.get("id") == commit and isinstance(message := each.get("message"), str):
            return message
    return ""


def _parse(body: bytes) -> dict[str, Any] | None:
    try:
        # GitHub's default is a form with the JSON in one field.
        push = json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
    except (ValueError, KeyError, RecursionError):
        return None
    return push if isinstance(push, dict) else None


def _reply(status: int, detail: str, **more: Any) -> JsonResponse:
    return JsonResponse({"detail": detail, **more}, status=status)
