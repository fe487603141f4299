"""The hosts of an OpenSSH config. We find their names; `ssh -G` says what each one means."""

import glob
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from stardust_mcp.fleet.importing import ssh_options
from stardust_mcp.fleet.importing.hosts import Hop, Host, link_jumps, require_few
from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote.child import environment
from stardust_mcp.remote.target import Target

_MAX_INCLUDE_DEPTH = 16  # as in ssh
_LINE = re.compile(r"[\s=]*([A-Za-z]+)[\s=]*(.*)")
_KEYS = {"host": "hostname", "port": "port", "user": "user"}
# Apple's ssh knows these, or a newer one than ours may be. None decides whom a connection reaches.
_FOREIGN = (
    *("UseKeychain", "AppleMultipath", "GSSAPI*", "ChannelTimeout", "EnableEscapeCommandline"),
    *("ObscureKeystrokeTiming", "RequiredRSASize", "VersionAddendum", "WarnWeakCrypto"),
)
_DEFAULT_KEYS = re.compile(r"~/\.ssh/id_(rsa|dsa|xmss|(ecdsa|ed25519)(_sk)?)")


def hosts_in(text: str, *, uploaded: bool) -> list[Host]:
    if uploaded:
        _refuse_commands(text)
    lines = list(_lines(text, set(), _MAX_INCLUDE_DEPTH))
    patterns = (name for keyword, arguments in lines if keyword == "host" for name in _words(arguments))
    names = list(dict.fromkeys(name for name in patterns if name and not re.search(r"^!|[*?]", name)))
    require_few(len(names))
    # Only the first IgnoreUnknown counts, so ours has to repeat the file's.
    ignored = [*_FOREIGN, *(word for keyword, each in lines if keyword == "ignoreunknown" for word in _words(each))]
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as config, ThreadPoolExecutor(8) as threads:
        config.write(text)  # as ssh wants it, whatever the editor saved
        config.flush()
        resolve = partial(_resolve, config.name, ",".join(ignored))
        return link_jumps(list(threads.map(resolve, map(Hop, names))), resolve)


def _refuse_commands(text: str) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        if re.match(r"[\s=]*(match|include)", line.replace('"', ""), re.IGNORECASE):
            raise Failed(
                f"Line {number}: Match and Include can run commands and read files on this server, so an upload "
                "may hold neither. Remove the line, or use `stardust-mcp node import` on the server."
            )


def _lines(text: str, seen: set[str], depth: int) -> Iterator[tuple[str, str]]:
    for match in filter(None, map(_LINE.fullmatch, text.split("\n"))):
        keyword = match[1].lower()
        yield keyword, match[2]
        if keyword == "include" and depth:
            for path in _included(_words(match[2])):
                if path not in seen and Path(path).is_file():
                    seen.add(path)
                    yield from _lines(Path(path).read_text("utf-8", "replace"), seen, depth - 1)


def _included(patterns: list[str]) -> Iterator[str]:
    for pattern in patterns:
        whole = os.path.expanduser(pattern if pattern.startswith(("/", "~")) else f"~/.ssh/{pattern}")  # noqa: PTH111
        yield from sorted(glob.glob(whole))  # noqa: PTH207 (Path.glob takes no absolute pattern)


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments, comments=True)
    except ValueError:
        raise Failed(f"A quote is not closed in: {arguments[:80]}") from None


def _resolve(config: str, ignored: str, hop: Hop) -> Host:
    if problem := Target(id="", name="", ssh_config_host=hop.name, user=hop.user).problem():
        return Host(hop.name, problem=problem)
    given = [*(["-l", hop.user] if hop.user else []), *(["-p", hop.port] if hop.port else [])]
    try:
        return _host(hop.name, _ask_ssh(config, ["-o", f"IgnoreUnknown={ignored}", *given, "--", hop.name]))
    except ValueError as error:
        return Host(hop.name, problem=str(error))


def _host(name: str, settings: ssh_options.Options) -> Host:
    values = {field: settings[key][0] for field, key in _KEYS.items()}
    listed = settings.get("identityfile", [])
    if len(listed) > 3 and all(map(_DEFAULT_KEYS.fullmatch, listed)) and "certificatefile" not in settings:
        del settings["identityfile"]  # what ssh lists when the file names none
    keys = [path.replace("%n", name) for path in ssh_options.key_files(settings, values["host"], values["user"])]
    return Host(name, values, ssh_options.jumps(settings), keys, notes=ssh_options.notes(settings))


def _ask_ssh(config: str, arguments: list[str]) -> ssh_options.Options:
    argv = ["ssh", "-G", "-T", "-F", config, "-o", "CanonicalizeHostname=no", *arguments]
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", env=environment({}), timeout=20
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failed(f"ssh -G could not read the file: {error}") from None
    if done.returncode and config not in done.stderr:  # a complaint about this host alone
        raise ValueError(f"ssh says: {done.stderr.strip()[:200]}")
    if done.returncode:
        said = done.stderr.replace(f"{config}: ", "").replace(f"{config} ", "").splitlines()
        raise Failed(f"ssh does not accept the file: {'; '.join(line[:200] for line in said[:3])}")
    settings: ssh_options.Options = {}
    for line in done.stdout.splitlines():
        name, _, value = line.partition(" ")
        settings.setdefault(name, []).append(value)
    return settings
