"""What ssh's options, in a config or on a command line, mean for a node."""

import getopt
import getpass
import re
import shlex
from dataclasses import replace

from stardust_mcp.fleet.importing.hosts import Hop

Options = dict[str, list[str]]  # by lower-case name, as `ssh -G` prints them. The first value counts

DEFAULT_KEYS = tuple(f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519"))

_FLAGS = "1246ab:c:e:fgi:kl:m:no:p:qstvxAB:CD:E:F:GI:J:KL:MNO:P:Q:R:S:TVw:W:XYy"
_NAMES = {"-i": "identityfile", "-J": "proxyjump", "-l": "user", "-p": "port", "-c": "ciphers", "-b": "bindaddress"}
_HOP = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?(?:\[(?P<address>[^\]]+)\]|(?P<name>[^:@]+))(?::(?P<port>[0-9]+))?")
_NETCAT = re.compile(r"(exec )?(\S*/)?(nc|ncat|netcat)( -[wq] ?\d+s?| -[46N])* %h %p")
# A node has no field for these, and a login may depend on them.
_NOT_KEPT = {
    "HostKeyAlgorithms": r"ssh-(rsa|dss)",
    "PubkeyAcceptedAlgorithms": r"ssh-(rsa|dss)",
    "KexAlgorithms": r"sha1",
    "Ciphers": r"cbc",
    "IdentityAgent": r"^(?!SSH_AUTH_SOCK$)",
    "PKCS11Provider": r".",
    "BindAddress": r".",
    "-F": r"^(?!/dev/null$)",
}


def parse(words: list[str]) -> tuple[Options, list[str]]:
    """The options of an ssh command line, and its destination and command. Raises ValueError."""
    try:
        before, rest = getopt.getopt(words, _FLAGS)
        after, command = getopt.getopt(rest[1:], _FLAGS)
    except getopt.GetoptError as error:
        raise ValueError(f"its ssh arguments cannot be read: {error}") from None
    options: Options = {}
    for flag, value in before + after:
        name = _NAMES.get(flag, flag)
        if flag == "-o":
            name, value = [*re.split(r"\s*=\s*|\s+", value.strip(), maxsplit=1), ""][:2]
            name, value = name.lower(), re.sub(r'^"([^"]*)"$', r"\1", value)
        options.setdefault(name, []).append(value)
    return options, rest[:1] + command


def first(options: Options, name: str) -> str:
    value = options.get(name, [""])[0]
    return "" if value.lower() == "none" else value


def jumps(options: Options) -> tuple[Hop, ...]:
    """The bastions, the first to be dialled first. Raises ValueError for any other kind of proxy."""
    if command := first(options, "proxycommand"):
        return _jumps_of_command(command.replace("%r", first(options, "user") or "%r"))
    return tuple(_hop(each) for each in first(options, "proxyjump").split(",") if each)


def key_files(options: Options, host: str = "", user: str = "") -> list[str]:
    """With ssh's tokens filled in. ssh takes a certificate as an identity too."""
    tokens = {"%d": "~", "${HOME}": "~", "%h": host, "%r": user, "%u": getpass.getuser(), "%%": "%"}
    tokens["%p"] = first(options, "port") or "22"
    paths = [*options.get("identityfile", ()), *options.get("certificatefile", ())]
    filled = (re.sub(r"%.|\$\{HOME\}", lambda token: tokens.get(token[0]) or token[0], path) for path in paths)
    return [path for path in filled if path.lower() not in ("", "none")]


def notes(options: Options) -> list[str]:
    values = {name: first(options, name if name == "-F" else name.lower()) for name in _NOT_KEPT}
    lost = [name for name, value in values.items() if value and re.search(_NOT_KEPT[name], value)]
    return [f"If it needs its {', '.join(lost)}, set that in STARDUST_SSH_CONFIG."] if lost else []


def _jumps_of_command(command: str) -> tuple[Hop, ...]:
    """`ssh -W %h:%p bastion` and `ssh bastion nc %h %p` are the older spellings of ProxyJump."""
    program, *words = shlex.split(re.sub(r"^\s*exec\s+|\s+2>\s*/dev/null\s*$", "", command)) or [""]
    options, rest = parse(words) if re.fullmatch(r"(.*/)?ssh|.*ssh\.exe", program) else ({}, [])
    forwards = first(options, "-W") in ("%h:%p", "[%h]:%p") and len(rest) == 1
    if not (forwards or _NETCAT.fullmatch(" ".join(rest[1:]))):
        raise ValueError("its ProxyCommand is not a plain jump. Add it by hand, with STARDUST_SSH_CONFIG for the proxy")
    if (config := first(options, "-F")) not in ("", "/dev/null"):
        raise ValueError(f"its jump is described in {config[:80]}. Add it by hand, or import that file")
    written = _hop(rest[0])
    hop = Hop(
        first(options, "hostname") or written.name,
        first(options, "user") or written.user,
        first(options, "port") or written.port,
    )
    if nested := first(options, "proxycommand"):
        options["proxycommand"] = [nested.replace("%%", "%")]
    return (*jumps(options), replace(hop, keys=tuple(key_files(options, hop.name, hop.user))))


def _hop(written: str) -> Hop:
    if not (match := _HOP.fullmatch(written.strip())):
        raise ValueError(f"its jump {written[:80]!r} is not [user@]host[:port]")
    return Hop(match["address"] or match["name"], match["user"] or "", match["port"] or "")
