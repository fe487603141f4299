"""A node's packages, units, ports or system as sorted lines, without what differs between any two machines."""

import re
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address

from stardust_mcp.protocol.failures import Failed
from stardust_mcp.remote import diagnosis, probe, sections
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.options import Collect
from stardust_mcp.remote.shell import Script, sh
from stardust_mcp.remote.target import Target

Sections = dict[str, list[str]]
Read = Callable[[dict[str, Script]], Sections]

_MAX_BYTES = 4 << 20
_FIRST_EPHEMERAL_PORT = 32768

# A system may have another's package tool installed, with nothing in its database.
_PACKAGES = sh(
    r"""listed() { packages=$("$@") && [ -n "$packages" ]; }
{ listed dpkg-query -W -f '${db:Status-Abbrev}${binary:Package} ${Version}\n' &&
    packages=$(printf '%s\n' "$packages" | sed -n 's/^.[^nc].//p'); } ||
  listed rpm -qa --qf '%{NAME}.%{ARCH} %{VERSION}-%{RELEASE}\n' || listed apk info -v || listed pacman -Q ||
  { pkg -N >/dev/null && listed pkg query '%n %v'; } || listed pkg_info -q || exit
printf '%s\nok\n' "$packages" """
)
_UNITS = "systemctl @command@ --type=service,timer,socket --all --plain --no-legend --no-pager && echo ok"
# Named after a login, a connection or a disk.
_PASSING_UNIT = re.compile(r"(user|user-runtime-dir|sshd?|systemd-fsck|systemd-coredump)@.+\.service|run-")
_SETTINGS = sh(
    """echo "time zone offset $(date +%z)"
echo "open files limit $(ulimit -n)"
for name in net/core/somaxconn net/ipv4/ip_forward net/ipv4/ip_local_port_range vm/max_map_count \\
    vm/overcommit_memory vm/swappiness; do
  [ ! -r "/proc/sys/$name" ] || echo sysctl $(echo "$name" | tr / .) $(cat "/proc/sys/$name")
done"""
)


def listing(connector: Connector, target: Target, what: str, *, timeout: float) -> str:
    def read(scripts: dict[str, Script]) -> Sections:
        done = connector.run(target, sections.compose(scripts), timeout=timeout, max_bytes=_MAX_BYTES)
        if done.check(f"list the {what} of {target.name}").stdout.truncated:
            raise Failed(f"The list of {what} is larger than {_MAX_BYTES >> 20} MiB.")
        return sections.split(done.stdout.text)

    return "".join(f"{line}\n" for line in sorted(set(LISTINGS[what](read, target))))


def _packages(read: Read, _target: Target) -> list[str]:
    return _needed(read({"packages": _PACKAGES}), "packages", "None of dpkg, rpm, apk, pacman and pkg lists a package.")


def _units(read: Read, _target: Target) -> list[str]:
    found = read({"files": sh(_UNITS, command="list-unit-files"), "units": sh(_UNITS, command="list-units")})
    files, units = (
        [line.split() for line in _needed(found, name, "systemd is not running, or did not answer.")]
        for name in ("files", "units")
    )
    enabled = {words[0]: words[1] for words in files if len(words) > 1}
    active = {words[0]: words[2] for words in units if len(words) > 2 and words[2] != "inactive"}
    names = (name for name in enabled | active if not _PASSING_UNIT.match(name))
    return [f"{name} {enabled.get(name, '-')} {active.get(name, 'inactive')}" for name in names]


def _ports(read: Read, _target: Target) -> list[str]:
    lines = _needed(read({"ports": diagnosis.PORTS}), "ports", "Neither ss nor netstat lists the ports.")
    return [
        f"{row['protocol']} {row['port']} on {_scope(row['address'])} {row['process'] or ''}".rstrip()
        for row in diagnosis.parse_ports(lines)
        if row["protocol"] == "tcp" or row["port"] < _FIRST_EPHEMERAL_PORT
    ]


def _scope(address: str) -> str:
    with suppress(ValueError):
        parsed = ip_address(address.partition("%")[0].strip("[]"))
        if not parsed.is_loopback and not parsed.is_unspecified:
            return f"one IPv{parsed.version} address"
    return address


def _system(read: Read, target: Target) -> list[str]:
    basics = probe.scripts(target, Collect(docker=False, processes=False, gpu=False, services=False))
    found = read({name: basics[name] for name in ("uname", "os", "hardware")} | {"settings": _SETTINGS})
    facts, memory = probe.parse_facts(found), probe.parse_metrics(found)["memory"]["totalBytes"]
    named = {"os": "os", "kernel": "kernel", "architecture": "arch", "cpu model": "cpuModel", "cpus": "cpuCount"}
    lines = [f"{label} {facts[key] or 'unknown'}" for label, key in named.items()]
    # Equal machines differ by the few pages that their firmware keeps.
    lines.append(f"memory {float(f'{memory / 2**30:.2g}'):g} GiB" if memory else "memory unknown")
    return lines + found.get("settings", [])


def _needed(found: Sections, section: str, otherwise: str) -> list[str]:
    if (lines := sections.answered(found, section)) is None:
        raise Failed(otherwise)
    return lines


LISTINGS = {"packages": _packages, "units": _units, "ports": _ports, "system": _system}
