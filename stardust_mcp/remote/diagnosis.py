"""The first things that an operator checks on a sick node, in one call."""

import re
import time
from typing import Any

from stardust_mcp.remote import confinement, probe, processes, sections
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.options import Collect
from stardust_mcp.remote.shell import join, sh
from stardust_mcp.remote.target import Target

_TOP = 10
_LARGEST = 20

_SECTIONS = {
    "inodes": sh("bounded 3 df -PTil || bounded 3 df -PTi"),
    "failed": sh("bounded 3 systemctl list-units --state=failed --plain --no-legend --no-pager && echo ok"),
    "ports": sh("{ bounded 3 ss -ltunp || bounded 3 netstat -ltunp || bounded 3 netstat -ltun; } && echo ok"),
    "table": processes.table_script("args"),
}
# du fails on what it may not read, and is stopped in time to report what it has found.
_FOLDERS = "{ bounded @seconds@ du -x -k -d 3 . 2>/dev/null || echo incomplete >&2; } | sort -rn | head -n @count@"
_SOCKET = re.compile(r"(tcp|udp)6?\s.*?\s(\S*):(\d+)\s+\S+(.*)", re.ASCII)
_OWNER = re.compile(r'"(?P<name>[^"]*)",pid=(?P<pid>\d+)|(?P<pid2>\d+)/(?P<name2>\S+)', re.ASCII)


def diagnose(
    connector: Connector, target: Target, *, path: str = "", confined: bool = True, timeout: float
) -> dict[str, Any]:
    """Load, memory, disks, inodes, top processes, failed units and listening ports, with snake_case keys.

    A reading that the node cannot give is None. With `path` (readable, or a mount point), also its largest folders.
    """
    deadline = time.monotonic() + timeout
    folders = _largest_folders(connector, target, path, confined, timeout * 0.7) if path else {}
    basics = probe.scripts(target, Collect(docker=False, processes=False, gpu=False))
    done = connector.run(
        target, sections.compose({**basics, **_SECTIONS}), timeout=deadline - time.monotonic(), max_bytes=16 << 20
    )
    found = sections.split(done.check(f"diagnose {target.name}").stdout.text)
    facts, metrics = probe.parse_facts(found), probe.parse_metrics(found)
    table = processes.parse_table(found.get("table", []))
    inodes = {disk["mount"]: disk["usagePercent"] for disk in probe.parse_disks(found.get("inodes", []))}
    ports = _answered(found, "ports")
    failed = _answered(found, "failed")
    report = {
        **{name: facts[name] for name in ("hostname", "os", "cpuCount", "uptimeSec")},
        **{name: metrics[name] for name in ("cpu", "memory", "services")},
        "disks": [{**disk, "inodesPercent": inodes.get(disk["mount"])} for disk in metrics["disks"]],
        "topCpu": [process.data() for process in processes.busiest(table, "cpu", _TOP)],
        "topMem": [process.data() for process in processes.busiest(table, "mem", _TOP)],
        "failedUnits": None if failed is None else [line.split()[0] for line in failed],
        "listeningPorts": None if ports is None else _ports(ports),
    }
    return {**_snake_case(report), **folders}


def _largest_folders(connector: Connector, target: Target, path: str, confined: bool, timeout: float) -> dict[str, Any]:
    script = join(
        sections.PRELUDE,
        confinement.enter_folder(target, path, confined=confined, or_mount_point=True),
        sh(_FOLDERS, seconds=max(int(timeout * 0.8), 1), count=_LARGEST),
    )
    done = confinement.check(connector.run(target, script, timeout=timeout), target, path, "measure")
    rows = re.findall(r"^([0-9]+)\t\.(.*)$", done.stdout.text, re.MULTILINE)
    return {
        "largest_folders": [
            {"path": path.rstrip("/") + name or "/", "size_bytes": int(kb) * 1024} for kb, name in rows
        ],
        "largest_folders_complete": "incomplete" not in done.stderr.text,
    }


def _answered(found: dict[str, list[str]], section: str) -> list[str] | None:
    lines = found.get(section, [])
    return lines[:-1] if lines[-1:] == ["ok"] else None


def _ports(lines: list[str]) -> list[dict[str, Any]]:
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
