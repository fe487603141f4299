"""The first things that an operator checks on a sick node, in one call."""

import re
import time
from typing import Any

from stardust_mcp.remote import confinement, findings, probe, processes, sections
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.options import Collect
from stardust_mcp.remote.shell import join, sh
from stardust_mcp.remote.target import Target

_TOP = 10
_LARGEST = 20

PORTS = sh("{ bounded 3 ss -ltunp || bounded 3 netstat -ltunp || bounded 3 netstat -ltun; } && echo ok")
_SECTIONS = {
    "inodes": sh("bounded 3 df -PTil || bounded 3 df -PTi"),
    "failed": sh("bounded 3 systemctl list-units --state=failed --plain --no-legend --no-pager && echo ok"),
    "ports": PORTS,
    "table": processes.table_script("args"),
}
# du fails on what it may not read, and is stopped in time to report what it has found.
_FOLDERS = """exec 3>&1
{ bounded @seconds@ du -x -k -d 3 . 2>/dev/null || echo incomplete >&3; } | sort -rn | head -n @count@"""
_OF_PATH = {"disks": sh("bounded 3 df -PTk ."), "inodes": sh("bounded 3 df -PTi .")}
_SOCKET = re.compile(r"(tcp|udp)6?\s.*?\s(\S*):(\d+)\s+\S+(.*)", re.ASCII)
_OWNER = re.compile(r'"(?P<name>[^"]*)",pid=(?P<pid>\d+)|(?P<pid2>\d+)/(?P<name2>\S+)', re.ASCII)


def diagnose(
    connector: Connector, target: Target, *, path: str = "", confined: bool = True, timeout: float
) -> dict[str, Any]:
    """Findings, then load, memory, disks, inodes, top processes, failed units and ports, with snake_case keys.

    A reading that the node cannot give is None. With `path` (readable, or a mount point), also its largest folders,
    and its file system comes first in `disks`, whatever its kind.
    """
    deadline = time.monotonic() + timeout
    of_path = _measure(connector, target, path, confined, timeout * 0.7) if path else {}
    basics = probe.scripts(target, Collect(docker=False, processes=False, gpu=False))
    done = connector.run(
        target, sections.compose({**basics, **_SECTIONS}), timeout=deadline - time.monotonic(), max_bytes=16 << 20
    )
    found = sections.split(done.check(f"diagnose {target.name}").stdout.text)
    facts, metrics = probe.parse_facts(found), probe.parse_metrics(found)
    table = processes.parse_table(found.get("table", []))
    disks = _disks(of_path, any_kind=True)
    disks |= {mount: disk for mount, disk in _disks(found).items() if mount not in disks}
    ports = sections.answered(found, "ports")
    failed = sections.answered(found, "failed")
    report = {
        **{name: facts[name] for name in ("hostname", "os", "cpuCount", "uptimeSec")},
        **{name: metrics[name] for name in ("cpu", "memory", "services")},
        "disks": list(disks.values()),
        "topCpu": [process.data() for process in processes.busiest(table, "cpu", _TOP)],
        "topMem": [process.data() for process in processes.busiest(table, "mem", _TOP)],
        "failedUnits": None if failed is None else [line.split()[0] for line in failed],
        "listeningPorts": None if ports is None else parse_ports(ports),
    }
    report = _snake_case(report)
    file_systems = list((_in_memory(found) | disks).values())
    verdict = findings.examine(
        connector, target, report, file_systems, table, timeout=max(deadline - time.monotonic(), 2)
    )
    return {**verdict, **report, **(_largest_folders(path, of_path) if path else {})}


def _measure(connector: Connector, target: Target, path: str, confined: bool, timeout: float) -> dict[str, list[str]]:
    folders = sh(_FOLDERS, seconds=max(int(timeout * 0.8), 1), count=_LARGEST)
    script = join(
        confinement.enter_folder(target, path, confined=confined, or_mount_point=True),
        sections.compose({**_OF_PATH, "folders": folders}),
    )
    done = confinement.check(connector.run(target, script, timeout=timeout), target, path, "measure")
    return sections.split(done.stdout.text)


def _disks(found: dict[str, list[str]], *, any_kind: bool = False) -> dict[str, dict[str, Any]]:
    space, inodes = (probe.parse_disks(found.get(name, []), any_kind=any_kind) for name in ("disks", "inodes"))
    used = {disk["mount"]: disk["usagePercent"] for disk in inodes}
    return {disk["mount"]: {**disk, "inodesPercent": used.get(disk["mount"])} for disk in space}


def _in_memory(found: dict[str, list[str]]) -> dict[str, dict[str, Any]]:
    """/run and /tmp are often no disks, and fill up all the same."""
    rows = {name: [line for line in found.get(name, []) if " tmpfs " in line] for name in ("disks", "inodes")}
    return _disks(rows, any_kind=True)


def _largest_folders(path: str, found: dict[str, list[str]]) -> dict[str, Any]:
    lines = found.get("folders", [])
    rows = re.findall(r"^([0-9]+)\t\.(.*)$", "\n".join(lines), re.MULTILINE)
    return {
        "largest_folders": [
            {"path": path.rstrip("/") + name or "/", "size_bytes": int(kb) * 1024} for kb, name in rows
        ],
        "largest_folders_complete": "incomplete" not in lines,
    }


def parse_ports(lines: list[str]) -> list[dict[str, Any]]:
    """From ss or netstat. Only root sees the owners of other users' sockets."""
    ports = []
    for protocol, address, port, rest in (row.groups() for row in map(_SOCKET.match, lines) if row):
        owner = _OWNER.search(rest)
        ports.append(
            {
                "protocol": protocol,
                "address": address.strip("[]"),
                "port": int(port),
                "process": owner and (owner["name"] or owner["name2"]),
                "pid": owner and int(owner["pid"] or owner["pid2"]),
            }
        )
    return sorted(ports, key=lambda row: (row["protocol"], row["port"]))


def _snake_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {re.sub("([A-Z])", r"_\1", key).lower(): _snake_case(item) for key, item in value.items()}
    return [_snake_case(item) for item in value] if isinstance(value, list) else value
