"""The build step: a fresh shallow clone, the build command, and the output as a version."""

import io
from datetime import UTC, datetime
from typing import Any

from django.conf import settings

from stardust_mcp.core.crypto import derived_key
from stardust_mcp.core.outages import retrying
from stardust_mcp.core.text import storable
from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import versions
from stardust_mcp.releases.models import DeploySet, Job, Step
from stardust_mcp.releases.node.layout import DISCARD
from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Kind

# Afresh each time: a killed git leaves locks behind, and an earlier build's files must not reach this one.
_FETCH = """rm -f built && discard checkout || exit
GIT_TERMINAL_PROMPT=0 git -c advice.detachedHead=false clone --quiet --no-local --depth 1 \\
  --recurse-submodules --shallow-submodules --branch=@branch@ -- @repository@ checkout &&
git -C checkout log -1 --no-show-signature --format='%H %ct %s' >commit"""
_REQUIRE_BUILT = sh("[ -e built ] || { echo 'the last build here did not finish, or there was none'; exit 1; }")
_BUILD = "(cd checkout && exec /bin/sh -c @command@) && : >built"
_PACKAGE = """cd checkout/@output@ 2>/dev/null || { echo "the build left no folder" @output@ >&2; exit 1; }
COPYFILE_DISABLE=1 tar -czf - --exclude=.git ."""


def build(context: StepContext) -> str:
    job, deploy = context.job, context.job.deploy
    assert deploy is not None
    workspace = _enter_workspace(deploy, context.target.kind)

    def run(script: Script, description: str, **options: Any) -> None:
        context.run(join(workspace, script), description, timeout=deploy.build_timeout, **options)

    if job.kind == Job.Kind.PACKAGE:
        run(_REQUIRE_BUILT, "find the last build")
    else:
        run(join(DISCARD, sh(_FETCH, branch=job.branch, repository=deploy.repository)), f"fetch {job.branch}")
    printed = io.BytesIO()
    run(sh("head -c 4096 commit"), "read the commit", stdout=printed)
    commit_id, seconds, subject = storable(printed.getvalue().decode(errors="replace")).split(" ", 2)
    context.log(f"{commit_id} {subject}")
    if job.auth_approval and job.pushed_commit and job.pushed_commit != commit_id:
        raise Failed(f"The approval was for commit {job.pushed_commit}, but {job.branch} is at {commit_id} now.")
    if job.kind != Job.Kind.PACKAGE:
        run(sh(_BUILD, command=deploy.build_command or ":"), "build")
    with versions.spool() as archive:
        run(sh(_PACKAGE, output=deploy.output_path), "archive the output", stdout=archive)
        version = retrying(
            versions.store,
            job.auth.actor,
            deploy,
            archive.file,
            commit_id=commit_id,
            commit_log=context.connector.redact(subject.strip())[:500],
            commit_time=datetime.fromtimestamp(min(int(seconds or 0), 2**35), UTC),
        )
    for rows in job.while_held(), Step.objects.filter(job=job):
        under_lease(job, rows.update, version=version)
    context.step.version = version
    return f"Built version {version} from commit {commit_id[:12]} ({version.size} bytes)."


def _enter_workspace(deploy: DeploySet, kind: Kind) -> Script:
    name = f"{deploy.pk}-{derived_key('workspace').hex()[:8]}"  # two platforms may share a build node
    if kind == Kind.LOCAL:
        folder = sh("@path@", path=str(settings.STARDUST_HOME / "builds" / name))
    else:
        folder = sh('"${XDG_CACHE_HOME:-$HOME/.cache}"/stardust-mcp/builds/@name@', name=name)
    return sh("mkdir -p @folder@ && chmod 700 @folder@ && cd @folder@ || exit", folder=folder)
