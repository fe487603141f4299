"""A target's facts and metrics, from one script whose sections fail independently."""

import re
import time
from dataclasses import asdict, dataclass
from typing import Any

from stardust_mcp.remote import processes, sections, services
from stardust_mcp.remote.connector import Connector
from stardust_mcp.remote.gates import is_name
from stardust_mcp.remote.options import Collect
from stardust_mcp.remote.sections import number, percent
from stardust_mcp.remote.shell import Script, sh
from stardust_mcp.remote.target import Target

__all__ = ["Collect", "Reading", "next_delay", "probe"]

_TOP = 5
_MAX_BACKOFF = 8

# Mostly shell built-ins: this runs every few seconds on every node. CPU is sampled first, before our own work.
_BASICS = {
    "cpu": sh('read -r a </proc/stat && sleep 0.2 && read -r b </proc/stat && echo "$a" && echo "$b"'),
    "load": sh('read -r line </proc/loadavg && echo "$line"'),
    "uptime": sh('read -r seconds _ </proc/uptime && echo "$seconds"'),
    "uname": sh("uname -snrm"),
    "os": sh('. /etc/os-release && echo "${PRETTY_NAME:-$NAME}"'),
    "ip": sh('set -- $SSH_CONNECTION; [ -n "$3" ] && echo "$3" || hostname -I'),
    "hardware": sh(
        """awk -F '[ \\t]*:[ \\t]*' '
  $1 == "processor" { count++ }
  $1 ~ /^(model name|Model|Hardware)$/ && !model { model = $2 }
  $1 ~ /^(MemTotal|MemAvailable|MemFree)$/ { sub(/ kB/, "", $2); print $1 "=" $2 }
  END { print "cpuCount=" count; print "cpuModel=" model }' /proc/meminfo /proc/cpuinfo"""
    ),
    "disks": sh("bounded 3 df -PTkl || bounded 3 df -PTk"),
}
_GPUS = sh(
    "command -v nvidia-smi >/dev/null && bounded 3 nvidia-smi --format=csv,noheader,nounits "
    "--query-gpu=index,name,utilization.gpu,memory.total,memory.used,temperature.gpu"
)
# sudo only when it is needed, since each use is a line in the node's auth log. The limit sends SIGTERM, which sudo
# passes on: after the SIGKILL of `bounded`, root's docker would stay, and hold the probe's output open.
_DOCKER = """command -v docker >/dev/null || exit
limit=$(command -v timeout >/dev/null && echo timeout 3)
for prefix in '' @fallback@; do
  version=$($limit $prefix docker version --format '{{.Server.Version}}')
  case $? in 0) ;; 124 | 143) echo unknown; exit ;; *) continue ;; esac
  states=$($limit $prefix docker ps --all --format '{{.State}}') || version=unknown
  printf '%s\\n' "$version" "$states"
  exit
done"""
# Names only: arguments may hold secrets, and a reading is stored and shown widely.
_PROCESSES = """table=$(@table@) || exit
printf '%s\\n' "$table" | wc -l
for column in 3 4; do printf '%s\\n' "$table" | sort -rn -k "$column,$column" | head -n @top@; done"""
_DF_ROW = re.compile(
    r"(?P<source>.+?) +(?P<kind>\S+) +(?P<total>\d+) +(?P<used>\d+) +(?P<available>\d+) +\S+ +(?P<mount>/.*)", re.ASCII
)
_NOT_DISKS = {"tmpfs", "devtmpfs", "squashfs", "overlay", "efivarfs", "iso9660", "rootfs", "none"}
_NOT_DISK_MOUNTS = ("/dev/", "/proc/", "/sys/", "/snap/")


EVERYTHING = Collect()


@dataclass(frozen=True)
class Reading:
    latency_ms: int  # until the node's shell answered, without the probe's own work
    facts: dict[str, Any]
    metrics: dict[str, Any]


def probe(connector: Connector, target: Target, *, timeout: float, collect: Collect = EVERYTHING) -> Reading:
    moments = [time.monotonic()]
    done = connector.run(
        target,
        sections.compose(scripts(target, collect)),
        timeout=timeout,
        max_bytes=1 << 20,
        on_start=lambda: moments.append(time.monotonic()),
    )
    found = sections.split(done.check(f"probe {target.name}").stdout.text)
    return Reading(round((moments[-1] - moments[0]) * 1000), parse_facts(found), parse_metrics(found))


def next_delay(interval: float, consecutive_failures: int) -> float:
    """Seconds until the next probe: twice as long after each failure, up to eight intervals."""
    return interval * min(1 << min(consecutive_failures, _MAX_BACKOFF), _MAX_BACKOFF)


def scripts(target: Target, collect: Collect) -> dict[str, Script]:
    chosen = dict(_BASICS)
    if collect.gpu:
        chosen["gpus"] = _GPUS
    if collect.docker:
        chosen["docker"] = sh(_DOCKER, fallback=["sudo -n"] if target.sudo else [])
    if collect.processes:
        chosen["processes"] = sh(_PROCESSES, table=processes.table_script("comm"), top=_TOP)
    if collect.services and (names := [name for name in target.services if is_name(name)]):
        chosen["services"] = services.status_script(names, limit=sh("bounded 3"))
    return chosen


def parse_facts(found: dict[str, list[str]]) -> dict[str, Any]:
    system, hostname, kernel, arch = _words(found, "uname", 4)
    hardware = _hardware(found)
    facts = {
        "hostname": hostname,
        "os": next(iter(found.get("os", [])), system),
        "kernel": kernel,
        "arch": arch,
        "cpuModel": hardware.get("cpuModel", ""),
        "cpuCount": _whole(hardware.get("cpuCount", "")),
        "wsl": "microsoft" in kernel.lower(),
        "uptimeSec": _whole(_words(found, "uptime", 1)[0]),
    }
    (ip,) = _words(found, "ip", 1)
    return {**facts, "ip": ip} if ip else facts


def parse_metrics(found: dict[str, list[str]]) -> dict[str, Any]:
    loads = dict(zip(("load1", "load5", "load15"), map(number, _words(found, "load", 3)), strict=True))
    return {
        "cpu": {"usagePercent": _cpu_usage(found.get("cpu", [])), **loads},
        "memory": _memory(_hardware(found)),
        "disks": parse_disks(found.get("disks", [])),
        "gpus": [_gpu(fields) for line in found.get("gpus", []) if len(fields := line.split(", ")) == 6],
        "docker": _docker(*found.get("docker", [])),
        "processes": _processes(found.get("processes", [])),
        "services": [asdict(service) for service in services.parse_status(found.get("services", [])).services],
    }


def parse_disks(lines: list[str], unit: int = 1024, *, any_kind: bool = False) -> list[dict[str, Any]]:
    """Real file systems from `df -PT`, each once."""
    disks: dict[str, dict[str, Any]] = {}
    for row in filter(None, map(_DF_ROW.fullmatch, lines)):
        source, kind, mount = row["source"], row["kind"], row["mount"]
        total, used, available = (int(row[name]) * unit for name in ("total", "used", "available"))
        if total and (any_kind or mount == "/" or (kind not in _NOT_DISKS and not mount.startswith(_NOT_DISK_MOUNTS))):
            disks[mount] = {"mount": mount, "fs": source, **_usage(total, used, available)}
    return list(disks.values())


def _usage(total: int, used: int, available: int) -> dict[str, Any]:
    # As df does: blocks reserved for root count as neither used nor available.
    usage = percent(used, used + available)
    return {"totalBytes": total, "usedBytes": used, "availableBytes": available, "usagePercent": usage}


def _memory(hardware: dict[str, str]) -> dict[str, Any]:
    total = _whole(hardware.get("MemTotal", ""), 1024)
    available = _whole(hardware.get("MemAvailable") or hardware.get("MemFree", ""), 1024)
    if total is None or available is None:
        return dict.fromkeys(_usage(0, 0, 0))
    return _usage(total, total - available, available)


def _cpu_usage(samples: list[str]) -> float | None:
    # user nice system idle iowait irq softirq steal; guest time is already within user
    ticks = [[number(word) or 0 for word in line.split()[1:9]] for line in samples]
    if [len(sample) for sample in ticks] != [8, 8]:
        return None
    spent = [max(after - before, 0) for before, after in zip(*ticks, strict=True)]
    return percent(sum(spent) - spent[3] - spent[4], sum(spent))


def _docker(version: str = "", *states: str) -> dict[str, Any]:
    if version == "unknown":
        return dict.fromkeys(("available", "version", "containers", "running"))
    running = states.count("running")
    return {"available": bool(version), "version": version or None, "containers": len(states), "running": running}


def _gpu(fields: list[str]) -> dict[str, Any]:
    index, name, utilization, total, used, temperature = fields
    return {
        "index": _whole(index),
        "name": name,
        "utilizationPercent": number(utilization),
        "memoryTotalBytes": _whole(total, 1 << 20),
        "memoryUsedBytes": _whole(used, 1 << 20),
        "temperatureC": number(temperature),
    }


def _processes(lines: list[str]) -> dict[str, Any]:
    rows = [process.data() for process in processes.parse_table(lines[1:])]
    half = len(rows) // 2
    return {"total": _whole(lines[0]) if lines else None, "topCpu": rows[:half], "topMem": rows[half:]}


def _hardware(found: dict[str, list[str]]) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in found.get("hardware", []))


def _words(found: dict[str, list[str]], section: str, count: int) -> list[str]:
    return (" ".join(found.get(section, [])).split() + [""] * count)[:count]


def _whole(text: str, unit: int = 1) -> int | None:
    value = number(text)
    return None if value is None else int(value * unit)
