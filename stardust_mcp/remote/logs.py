"""The end of a unit's journal, a file or a container's log."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from stardust_mcp.protocol.failures import InvalidParams
from stardust_mcp.remote import confinement, containers, log_files
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import require_name
from stardust_mcp.remote.output import Completed, cut
from stardust_mcp.remote.sections import sudo, without_sudo_warnings
from stardust_mcp.remote.shell import Script, join, piped, sh
from stardust_mcp.remote.target import Target

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_WINDOW = 8 << 20
# A private key spans lines, and is recognised by its fences. So more lines are fetched than are shown, and the
# fences pass the node's filter too.
_EXTRA_LINES = 200
_FENCES = ("-----BEGIN ", "-----END ")
_JOURNAL = """case " $(id -Gn) " in
  *' systemd-journal '*) journalctl @words@ ;;
  *) @sudo@ journalctl @words@ ;;
esac"""
_KEY_END = re.compile(r"-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----.*\n?")


@dataclass(frozen=True)
class Unit:
    name: str


@dataclass(frozen=True)
class File:
    path: str
    confined: bool = True  # to the target's readable_paths
    glob: bool = False  # for a search: the path may have wildcards


@dataclass(frozen=True)
class Container:
    name: str


Source = Unit | File | Container


@dataclass(frozen=True)
class Log:
    text: str
    lines: int
    total_bytes: int  # of the lines that were asked for
    truncated: bool
    note: str  # states a cut, or what the node warned of


def logs(
    connector: Connector,
    target: Target,
    source: Unit | File | Container,
    *,
    lines: int = 100,
    since: str = "",
    grep: str = "",
    max_bytes: int = 65536,
    timeout: float,
) -> Log:
    """The last `lines` lines that contain `grep`, literally, and of those the last `max_bytes`.

    The node filters, to save the network. The filter is applied again to the redacted text, and every figure comes
    from that second pass, so that it cannot be used to guess a secret.
    """
    if "\n" in grep:
        raise InvalidParams("grep is literal text within one line.")
    script = _script(target, source, lines + _EXTRA_LINES, since.strip(), grep)
    done = connector.run(target, script, timeout=timeout, max_bytes=max(_WINDOW, max_bytes), keep="tail")
    if isinstance(source, File):
        confinement.check(done, target, source.path, "read")
    else:
        done.check(f"read the log of {source.name} on {target.name}")
    return _select(done, lines, grep, max_bytes)


def _script(target: Target, source: Unit | File | Container, count: int, since: str, grep: str) -> Script:
    narrow = sh(
        "LC_ALL=C grep -a -F @patterns@ | tail -n @count@",
        patterns=[word for pattern in (grep, *_FENCES) for word in ("-e", pattern)],
        count=count,
    )
    if isinstance(source, File):
        if since:
            raise InvalidParams("since works for a unit or a container, not for a file. Use grep with a timestamp.")
        path, confined = source.path, source.confined
        return log_files.script(target, path, confined=confined, count=count, narrow=narrow if grep else None)
    for_journal, for_docker = _moment(since) if since else ("", "")
    if isinstance(source, Unit):
        words = []
        if since:
            words.append(f"--since={for_journal}")  # beside it, --lines gives the first lines before systemd 254
        elif not grep:
            words.append(f"--lines={count}")
        return piped(journal(target, source, words), narrow if grep else sh("tail -n @count@", count=count))
    words = ["--tail", "all" if grep else str(count), *(["--since", for_docker] if since else [])]
    exists, merged = container_output(target, source, words)
    return join(exists, piped(merged, narrow) if grep else merged)


def journal(target: Target, unit: Unit, options: list[str]) -> Script:
    # Without --all, a message that holds a control character is shown as "[blob data]".
    words = ["--no-pager", "--output=short-iso", f"--unit={require_name('service', unit.name)}", "--all", *options]
    return sh(_JOURNAL, sudo=sudo(target), words=words)


def container_output(target: Target, container: Container, options: list[str]) -> tuple[Script, Script]:
    """A check to run first, and the log. A container's stderr is part of its log, so docker must complain before."""
    name = require_name("container", container.name)
    exists = sh("@inspect@ >/dev/null || exit", inspect=containers.docker(target, "container", "inspect", name))
    return exists, sh("@logs@ 2>&1", logs=containers.docker(target, "logs", *options, name))


def _moment(since: str) -> tuple[str, str]:
    """An age such as "1h30m", an ISO 8601 time (UTC by default) or epoch seconds, as journalctl and docker write it."""
    if re.fullmatch(r"([0-9]{1,6} *[smhdw] *){1,5}", since):
        age = sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+) *(\w)", since))
        return f"-{age}s", f"{age}s"  # by the node's clock, which may differ from ours
    if re.fullmatch(r"[0-9]{10}", since):
        return f"@{since}", since
    try:
        moment = datetime.fromisoformat(since)
        epoch = max(int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()), 1)
    except (ValueError, OverflowError):
        raise InvalidParams(f'since must be an age such as "30m" or an ISO 8601 time, not {since[:40]!r}.') from None
    return f"@{epoch}", str(epoch)


def _select(done: Completed, lines: int, grep: str, max_bytes: int) -> Log:
    first, newline, rest = done.stdout.text.partition("\n")  # sudo's stderr is merged with a container's
    text = (without_sudo_warnings(first + newline) + rest).removeprefix("-- No entries --\n")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if (end := _KEY_END.search(text)) and _FENCES[0] not in text[: end.start()]:
        text = text[end.end() :]  # the rest of a key whose start was not fetched
    chosen = [line for line in re.findall(r"[^\n]*\n|[^\n]+", text) if grep in line][-lines:]
    whole = "".join(chosen)
    shown = cut(whole, max_bytes, "tail")
    total = len(whole.encode())
    if done.stdout.truncated and not grep and len(chosen) < lines:
        total = done.stdout.total_bytes
    note = without_sudo_warnings(done.stderr.text).strip()[-500:]
    if not chosen and not grep.isascii():
        note = f"{note} grep is matched as UTF-8: in a log with another encoding, search for an ASCII part.".strip()
    if truncated := len(shown) < len(whole):
        shown = shown.partition("\n")[2] or shown  # start at a whole line
        note = f"Cut to the last {len(shown.encode())} of {total} bytes: narrow it with grep or since. {note}".strip()
    return Log(shown, shown.removesuffix("\n").count("\n") + bool(shown), total, truncated, note)
