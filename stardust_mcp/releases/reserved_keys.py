"""Config keys that cannot be relied on to reach an installed app through its environment."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from stardust_mcp.catalog.models import App
from stardust_mcp.configs.entries import Entry
from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.releases.models import Install, Runner
from stardust_mcp.releases.models.launch import Launch

# bash, dash or BusyBox's sh refuses these, or gives them values of its own.
_SHELLS_OWN = re.compile(
    r"""_ | BASH | BASHOPTS | BASHPID | COMP_WORDBREAKS | DIRSTACK | EPOCHREALTIME | EPOCHSECONDS | FUNCNAME | GROUPS
      | BASH_(?: ALIASES | ARG[CV] | ARGV0 | CMDS | COMMAND | EXECUTION_STRING | LINENO | SOURCE | SUBSHELL | VERSI.* )
      | HISTCMD | IFS | LINENO | OLDPWD | OPTERR | OPTIND | PIPESTATUS | PPID | PS[124] | PWD | S?RANDOM | SECONDS
      | SHELLOPTS | SHLVL""",
    re.VERBOSE,
)


def refuse_new(app: App, entries: Sequence[Entry], **_: Any) -> None:
    """An app without installs pulls its config, and so may have any key."""
    for install in Install.objects.filter(deploy__app=app).select_related("deploy"):
        launch = install.configured
        scopes = ("", launch.config_scope.strip().lower())
        if reasons := _reasons(launch, {entry.key: entry.value for entry in entries if entry.scope in scopes}):
            raise InvalidParams(f"{reasons[0]}, so {install.deploy} may not get your value. Choose another name.")


def warning(launch: Launch, variables: Mapping[str, str]) -> str:
    """For a step's message. Such keys were stored before the set was, or by 0.1, and must not hold up a restart."""
    reasons = _reasons(launch, variables)
    return f" Some config keys may not reach the app: {'; '.join(reasons)}." if reasons else ""


def _reasons(launch: Launch, variables: Mapping[str, str]) -> list[str]:
    reasons = []
    for key, value in variables.items() if launch.folder else ():
        if key == "PORT" and launch.port and value != str(launch.port):
            reasons.append(f"PORT is set to the target's port, {launch.port}")
        elif key == "RELEASE_VERSION":
            reasons.append("RELEASE_VERSION is set to the version's name")
        elif launch.runner != Runner.SYSTEMD and _SHELLS_OWN.fullmatch(key):
            reasons.append(f"{key} is one of the shell's own variables")
    return reasons
