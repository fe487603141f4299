"""The build step: a fresh shallow clone, the build command, and the output as a version."""

import io
from datetime import UTC, datetime
from pathlib import PurePosixPath
from textwrap import shorten
from typing import Any

from django.conf import settings

from stardust_mcp.core.key_history import history
from stardust_mcp.core.outages import retrying
from stardust_mcp.core.text import storable
from stardust_mcp.fleet.models import Node
from stardust_mcp.fleet.targets import target_of
from stardust_mcp.jobs.context import StepContext, under_lease
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import versions
from stardust_mcp.releases.execution import git
from stardust_mcp.releases.models import DeploySet, Job, Step
from stardust_mcp.remote.shell import Script, join, sh
from stardust_mcp.remote.target import Kind

_ENTER = "mkdir -p @folder@ && chmod 700 @folder@ && cd @folder@ || exit"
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
_LAST_COMMIT = """cd @folder@ 2>/dev/null || { echo 'there was no build here' >&2; exit 1; }
{ @built@; } >&2
head -c 4096 commit"""
_PACKAGE = """cd checkout/@output@ 2>/dev/null || { echo "the build left no folder" @output@ >&2; exit 1; }
COPYFILE_DISABLE=1 tar -czf - --exclude=.git ."""


def build(context: StepContext) -> str:
    job, deploy = context.job, context.job.deploy
    assert deploy is not None
    workspace, ref = sh(_ENTER, folder=_workspace(deploy, context.target.kind)), job.spec.get("ref")

    def run(script: Script, description: str, **options: Any) -> None:
        context.run(join(workspace, script), description, timeout=deploy.build_timeout, **options)

    def read(script: Script, description: str) -> str:
        printed = io.BytesIO()
        run(script, description, stdout=printed)
        return storable(printed.getvalue().decode(errors="replace"))

    if job.kind == Job.Kind.PACKAGE:
        run(_REQUIRE_BUILT, "find the last build")
    else:
        source = git.find_ref(read, deploy, job.branch, ref) if ref else None
        run(git.check_out(deploy, job.branch, source), f"fetch {ref or job.branch}")
    commit_id, seconds, subject = read(sh("head -c 4096 commit"), "read the commit").split(" ", 2)
    context.log(f"{commit_id} {subject}")
    if (job.auth_approval or job.plan_step_id) and job.pushed_commit not in ("", commit_id):
        bound = "approval" if job.auth_approval else "plan"
        raise Failed(f"The {bound} was for commit {job.pushed_commit}, but {ref or job.branch} is at {commit_id} now.")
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


def print_last_commit(deploy: DeploySet, node: Node) -> Script:
    """The id, time and subject of what was last built there."""
    return sh(_LAST_COMMIT, folder=_workspace(deploy, target_of(node).kind), built=_REQUIRE_BUILT)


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
    # Two platforms may share a build node. By the first key, so that a rotation leaves no build behind.
    name = f"{deploy.pk}-{history().first_key.derive('workspace').hex()[:8]}"
    if kind == Kind.LOCAL:
        return sh("@path@", path=str(settings.STARDUST_HOME / "builds" / name))
    return sh('"${XDG_CACHE_HOME:-$HOME/.cache}"/stardust-mcp/builds/@name@', name=name)
