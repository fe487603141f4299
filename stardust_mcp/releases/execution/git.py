"""The git scripts of a build node. A caller's ref is only compared with what git lists: git never interprets it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.releases import refs
from stardust_mcp.releases.models import DeploySet
from stardust_mcp.releases.node.layout import DISCARD
from stardust_mcp.remote.shell import Script, join, sh

Read = Callable[[Script, str], str]  # runs a script, which the text describes, and returns what it printed

_NO_PROMPT = sh("export GIT_TERMINAL_PROMPT=0")
# Afresh each time: a killed git leaves locks behind, and an earlier build's files must not reach this one.
# The filter is set here, since git leaves pointers without a word wherever `git lfs install` was never run.
_CHECK_OUT = """rm -f built && discard checkout || exit
lfs='git lfs filter-process'
git lfs version >/dev/null 2>&1 || lfs='echo "It uses Git LFS: install git-lfs on this node." >&2; exit 1'
git_with_lfs() { git -c advice.detachedHead=false -c filter.lfs.process="$lfs" -c filter.lfs.required=true "$@"; }
@clone@ &&
git -C checkout log -1 --no-show-signature --format='%H %ct %s' >commit"""
_CLONE_HEAD = """git_with_lfs clone --quiet --no-local --depth 1 --recurse-submodules --shallow-submodules \\
  --branch=@branch@ -- @repository@ checkout"""
_CLONE_COMMIT = """git clone --quiet --no-local --depth 1 --no-checkout --branch=@branch@ -- @repository@ checkout && (
  cd checkout && @fetch@ &&
  git_with_lfs checkout --quiet --force --detach @commit@ &&
  git_with_lfs submodule --quiet update --init --recursive --depth 1
)"""
_FETCH_NAME = "git fetch --quiet --no-recurse-submodules --depth 1 --update-head-ok origin @refspec@"
# Over git's older protocol, a server hands out only the commits at which a ref points.
_FETCH_COMMIT = "{ git fetch --quiet --no-recurse-submodules --depth 1 origin @commit@ 2>/dev/null || @otherwise@; }"
_FETCH_HISTORY = sh("git fetch --quiet --no-recurse-submodules --depth 2147483647 origin")
# Outside the workspace, where a build may be running. A server that cannot filter sends the files as well.
_CLONE_WITHOUT_FILES = """scratch=$(mktemp -d) || exit
trap 'cd / && rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
git clone --quiet --no-local --no-checkout --single-branch --no-tags --filter=tree:0 @depth@ \\
  --branch=@branch@ -- @repository@ "$scratch/clone" && cd "$scratch/clone" || exit"""
# First parents only: a merged pull request may hold commits whose code no reviewer saw in its diff.
_LIST_COMMITS = "git rev-list --first-parent HEAD >../commits && grep @pattern@ ../commits | head -n 2"
_SUBJECT = "@fetch@ && git -c log.mailmap=false log -1 --no-show-signature --format='%<(4000,trunc)%s' @commit@ --"


@dataclass(frozen=True)
class Source:
    commit: str
    name: str = ""  # in full, if it is a tag's or a branch's


def find_head(read: Read, deploy: DeploySet, branch: str) -> Source:
    if found := _list_remote(read, deploy, [namespace + branch for namespace in refs.NAMESPACES]):
        return found[0]  # as clone prefers
    raise Failed(f"The repository of {deploy} has no branch or tag {branch}, so nothing can be approved.")


def find_ref(read: Read, deploy: DeploySet, branch: str, ref: str) -> Source:
    """Raises unless the ref is allowed as the set is now, and stands for exactly one commit."""
    refs.accept(ref, branch, deploy.allowed_refs)
    names = refs.allowed_names(ref, deploy.allowed_refs)
    found = _list_remote(read, deploy, names) if names else []
    if refs.may_be_commit(ref):
        script = join(_clone_without_files(deploy, branch), sh(_LIST_COMMITS, pattern=f"^{ref.lower()}"))
        found += map(Source, re.findall(r"(?m)^[0-9a-f]{40,64}$", read(script, f"look for {ref} on {branch}")))
    if len({each.commit for each in found}) > 1:
        meanings = " or ".join(each.name or each.commit for each in found)
        raise Failed(f"The ref {ref} is ambiguous. Name one in full: {meanings}.")
    if found:
        return found[-1]
    if refs.may_be_commit(ref):
        raise Failed(f"{ref} is not a commit of {branch}. For one that was merged into it, name the merge commit.")
    raise Failed(f"The repository of {deploy} has no {' or '.join(names)}.")


def check_out(deploy: DeploySet, branch: str, source: Source | None) -> Script:
    """Into `checkout`, with its id, time and subject in `commit`. Without a source, the head of the branch."""
    if source is None:
        clone = sh(_CLONE_HEAD, branch=branch, repository=deploy.repository)
    else:
        fetch = sh(_FETCH_COMMIT, commit=source.commit, otherwise=_FETCH_HISTORY)
        if source.name:  # with its name, for a build that runs `git describe`
            branch, fetch = source.name.split("/", 2)[2], sh(_FETCH_NAME, refspec=f"+{source.name}:{source.name}")
        clone = sh(_CLONE_COMMIT, branch=branch, repository=deploy.repository, fetch=fetch, commit=source.commit)
    return join(_NO_PROMPT, DISCARD, sh(_CHECK_OUT, clone=clone))


def print_subject(deploy: DeploySet, branch: str, ref: str, commit: str) -> Script:
    """Of the commit that `find_head` or `find_ref` has found."""
    by_name = [
        sh(_FETCH_NAME, refspec=name) for name in reversed(refs.allowed_names(ref, deploy.allowed_refs) if ref else [])
    ]
    otherwise = Script.raw(" || ".join(each.text for each in [*by_name, _FETCH_HISTORY]))
    fetch = sh(_FETCH_COMMIT, commit=commit, otherwise=otherwise)
    return join(_clone_without_files(deploy, branch, "--depth=1"), sh(_SUBJECT, fetch=fetch, commit=commit))


def _list_remote(read: Read, deploy: DeploySet, names: Sequence[str]) -> list[Source]:
    """Those that exist, in the order given. git also lists other names that end alike."""
    patterns = [*names, *(f"{name}^{{}}" for name in names)]  # the second is an annotated tag's commit
    script = sh("git ls-remote -- @repository@ @patterns@", repository=deploy.repository, patterns=patterns)
    listed = read(join(_NO_PROMPT, script), "find the commit")
    commits = {name: commit for commit, name in re.findall(r"(?m)^([0-9a-f]{40,64})\t(.+)$", listed)}
    return [Source(commits.get(f"{name}^{{}}", commits[name]), name) for name in names if name in commits]


def _clone_without_files(deploy: DeploySet, branch: str, *depth: str) -> Script:
    return join(_NO_PROMPT, sh(_CLONE_WITHOUT_FILES, depth=depth, branch=branch, repository=deploy.repository))
