"""The build step: a fresh shallow clone, the build command, and the output as a version."""

import io
import re
from datetime import UTC, datetime
from pathlib import PurePosixPath
from textwrap import shorten
from typing import Any

from django.conf import settings

from stardust_mcp.core.actor import Actor
from stardust_mcp.core.crypto import derived_key
from stardust_mcp.core.outages import retrying
from stardust_mcp.core.text import storable
from stardust_mcp.core.waiting import release_connection, waiting_slot
from stardust_mcp.fleet.targets import new_connector, target_of
from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.jobs.previews import JobPreview
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import versions
from stardust_mcp.releases.models import DeploySet, Job, Step
from stardust_mcp.releases.node.layout import DISCARD
from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Kind

_ENTER = "mkdir -p @folder@ && chmod 700 @folder@ && cd @folder@ || exit"
# Afresh each time: a killed git leaves locks behind, and an earlier build's files must not reach this one.
# The filter is set here, since git leaves pointers without a word wherever `git lfs install` was never run.
_FETCH = """rm -f built && discard checkout || exit
lfs='git lfs filter-process'
git lfs version >/dev/null 2>&1 || lfs='echo "It uses Git LFS: install git-lfs on this node." >&2; exit 1'
GIT_TERMINAL_PROMPT=0 git -c advice.detachedHead=false -c filter.lfs.process="$lfs" -c filter.lfs.required=true \\
  clone --quiet --no-local --depth 1 --recurse-submodules --shallow-submodules \\
  --branch=@branch@ -- @repository@ checkout &&
git -C checkout log -1 --no-show-signature --format='%H %ct %s' >commit"""
_REQUIRE_BUILT = sh("[ -e built ] || { echo 'the last build here did not finish, or there was none'; exit 1; }")
_BUILD = "(cd checkout && exec /bin/sh -c @command@) && : >built"
# git skips a submodule that .gitmodules does not list, or lists with `update = none`.
_EMPTY_SUBMODULES = sh("""look() {
  [ ! -e "$1/.git" ] || git -C "$1" -c core.quotePath=false ls-files --stage | grep '^160000' | cut -f 2- |
  while IFS= read -r path; do
    if [ -d "$1/$path" ] && [ -z "$(ls -A "$1/$path")" ]; then printf '%s\\n' "$1/$path"; else look "$1/$path"; fi
  done
}
cd checkout && look .""")
_LINKED_FROM_OUTPUT = """checkout=$(cd checkout && pwd -P) && cd -P checkout/@output@ 2>/dev/null || exit 0
find . -type l -exec realpath {} + 2>/dev/null | while IFS= read -r path; do
  case $path/ in "$PWD"/*) ;; "$checkout"/*) [ ! -e "$path" ] || printf '%s\\n' ".${path#"$checkout"}" ;; esac
done | sort -u"""
_LIST_REMOTE = "GIT_TERMINAL_PROMPT=0 git ls-remote -- @repository@ @refs@"
_LAST_COMMIT = """cd @folder@ 2>/dev/null || { echo 'there was no build here' >&2; exit 1; }
{ @built@; } >&2
printf '%s\\t%s\\n' "$(cut -d ' ' -f 1 commit)" @ref@"""
_READ_SECONDS = 20  # beyond the time to connect
_PACKAGE = """cd checkout/@output@ 2>/dev/null || { echo "the build left no folder" @output@ >&2; exit 1; }
COPYFILE_DISABLE=1 tar -czf - --exclude=.git ."""


def build(context: StepContext) -> str:
    job, deploy = context.job, context.job.deploy
    assert deploy is not None
    workspace = sh(_ENTER, folder=_workspace(deploy, context.target.kind))

    def run(script: Script, description: str, **options: Any) -> None:
        context.run(join(workspace, script), description, timeout=deploy.build_timeout, **options)

    def read(script: Script, description: str) -> str:
        printed = io.BytesIO()
        run(script, description, stdout=printed)
        return storable(printed.getvalue().decode(errors="replace"))

    if job.kind == Job.Kind.PACKAGE:
        run(_REQUIRE_BUILT, "find the last build")
    else:
        run(join(DISCARD, sh(_FETCH, branch=job.branch, repository=deploy.repository)), f"fetch {job.branch}")
    commit_id, seconds, subject = read(sh("head -c 4096 commit"), "read the commit").split(" ", 2)
    context.log(f"{commit_id} {subject}")
    if job.auth_approval and job.pushed_commit and job.pushed_commit != commit_id:
        raise Failed(f"The approval was for commit {job.pushed_commit}, but {job.branch} is at {commit_id} now.")
    if job.kind != Job.Kind.PACKAGE:
        run(sh(_BUILD, command=deploy.build_command or ":"), "build")
    omissions = _omissions(
        deploy.output_path,
        read(_EMPTY_SUBMODULES, "look for empty submodules").splitlines(),
        read(sh(_LINKED_FROM_OUTPUT, output=deploy.output_path), "look for links out of the output").splitlines(),
    )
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
    return f"Built version {version} from commit {commit_id[:12]} ({version.size} bytes).{omissions}"


def read_commit(actor: Actor, preview: JobPreview) -> str:
    """The commit that the job would build now. It only reads on the build node, so it may precede an approval."""
    job, node = preview.job, preview.steps[0].node
    assert job.deploy is not None and node is not None
    target, connector = target_of(node), new_connector()
    refs = [f"refs/heads/{job.branch}", f"refs/tags/{job.branch}^{{}}", f"refs/tags/{job.branch}"]  # as clone prefers
    if job.kind == Job.Kind.PACKAGE:
        script = sh(_LAST_COMMIT, folder=_workspace(job.deploy, target.kind), built=_REQUIRE_BUILT, ref=refs[0])
    else:
        script = sh(_LIST_REMOTE, repository=job.deploy.repository, refs=refs)
    printed, seconds = io.BytesIO(), settings.STARDUST_CONNECT_TIMEOUT + _READ_SECONDS
    with waiting_slot(f"{actor.kind}-{actor.id}"):
        release_connection()
        done = connector.run(target, script, timeout=seconds, stdout=printed)
    done.check(f"find the commit to approve on {node}")
    listed = printed.getvalue().decode(errors="replace")
    commits = {ref: commit for commit, ref in re.findall(r"^([0-9a-f]{40,64})\t(.+)$", listed, re.MULTILINE)}
    if not (commit := next((commits[ref] for ref in refs if ref in commits), "")):
        raise Failed(f"The repository of {job.deploy} has no branch or tag {job.branch}, so nothing can be approved.")
    return str(commit)


def _omissions(output_path: str, empty_submodules: list[str], linked: list[str]) -> str:
    """What the version may lack, for the step's message. Raises Failed for what it certainly lacks."""
    if shipped := [path for path in empty_submodules if PurePosixPath(path).is_relative_to(output_path)]:
        raise Failed(
            f"The submodule {shipped[0]} was not fetched: .gitmodules does not list it, or says update = none. "
            "Correct that, or have the build command fetch or remove the folder."
        )
    found = {"Submodules that were not fetched": empty_submodules, "Linked from the output, but not in it": linked}
    return "".join(f" {what}: {shorten(', '.join(paths), 300)}." for what, paths in found.items() if paths)


def _workspace(deploy: DeploySet, kind: Kind) -> Script:
    name = f"{deploy.pk}-{derived_key('workspace').hex()[:8]}"  # two platforms may share a build node
    if kind == Kind.LOCAL:
        return sh("@path@", path=str(settings.STARDUST_HOME / "builds" / name))
    return sh('"${XDG_CACHE_HOME:-$HOME/.cache}"/stardust-mcp/builds/@name@', name=name)
