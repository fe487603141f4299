"""The config format of dsh-remote-panel, read by the standalone server and by `node import`."""

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from stardust_mcp.remote.gates import is_name
from stardust_mcp.remote.options import Collect, Options
from stardust_mcp.remote.target import WSL_SSH_PORT, Channel, Kind, Target

_MAX_FILE = 8 << 20
_DAY_MS = 86_400_000
_FLAGS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_NOT_IN_A_LINE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

Choice = TypeVar("Choice", bound=StrEnum)


class ConfigError(ValueError):
    """A source, or one target in it, cannot be used."""


@dataclass(frozen=True, kw_only=True)
class Config:
    """Times are in seconds. `targets` includes those that are not enabled."""

    targets: tuple[Target, ...]
    errors: tuple[str, ...]
    enabled: bool
    allow_mutations: bool
    probe_on_start: bool
    collect: Collect
    probe_interval: float
    timeout: float
    max_concurrent_probes: int
    state_file: Path
    connection: Mapping[str, Any] = field(repr=False)

    def options(self, runtime_dir: Path) -> Options:
        return Options(runtime_dir=runtime_dir, **self.connection)


def dsh_home() -> Path:
    return Path(_expanded(os.environ.get("DSH_HOME") or "~/.dsh"))


def read_json(path: Path) -> object:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE + 1)
        if len(data) > _MAX_FILE:
            raise ValueError(f"it is larger than {_MAX_FILE >> 20} MiB")
        return json.loads(data)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not usable JSON: {error}") from None


def parse_config(payload: object) -> Config:
    """Raises ConfigError for a bad setting. A bad target is only skipped, and listed in `errors`."""
    outer = _Fields(payload, "the config")
    root = outer.section("config") if outer.get("config") is not None else outer
    ssh, wsl = root.section("ssh"), root.section("wsl")
    targets, errors = _targets(root, ssh, wsl)
    state_file = root.path("stateFile") or outer.path("stateFile")
    return Config(
        targets=tuple(targets),
        errors=tuple(errors),
        enabled=root.flag("enabled"),
        allow_mutations=root.flag("allowMutations"),
        probe_on_start=root.flag("probeOnStart"),
        collect=Collect(
            docker=root.flag("collectDocker"),
            processes=root.flag("collectProcesses"),
            services=root.flag("collectServices"),
            gpu=root.flag("collectGpu"),
        ),
        probe_interval=root.seconds("probeIntervalMs") or 15,
        timeout=root.seconds("timeoutMs") or 60,
        max_concurrent_probes=root.number("maxConcurrentProbes", 1000) or 4,
        state_file=Path(state_file) if state_file else dsh_home() / "remote-panel" / "state.json",
        connection={
            "connect_timeout": root.seconds("connectTimeoutMs") or 10,
            "ssh_executable": "ssh" if ssh.text("executable") in ("", "auto") else ssh.path("executable"),
            "ssh_flags": ssh.words("commonFlags"),
            "control_master": ssh.flag("controlMaster"),
            "control_persist": ssh.number("controlPersistSec", 86400) or 60,
            "wsl_executable": wsl.path("executable") or "wsl.exe",
        },
    )


class _Fields:
    """One JSON object. Names ignore case, so that `allowmutations: false` is not silently an unknown key."""

    def __init__(self, value: object, what: str) -> None:
        if not isinstance(value, dict):
            raise ConfigError(f"{what} must be a JSON object")
        self._values = {str(name).strip().lower(): item for name, item in value.items()}

    def get(self, name: str) -> object:
        value = self._values.get(name.lower())
        return (value.strip() or None) if isinstance(value, str) else value

    def section(self, name: str) -> "_Fields":
        value = self.get(name)
        return _Fields({} if value is None else value, name)

    def text(self, name: str) -> str:
        value = self.get(name)
        if value is not None and not _is_line(value):
            raise ConfigError(f"{name} must be one line of text")
        return "" if value is None else str(value)

    def path(self, name: str) -> str:
        return _expanded(self.text(name))

    def flag(self, name: str) -> bool:
        value = self.get(name)
        if (flag := _FLAGS.get("true" if value is None else str(value).lower())) is None:
            raise ConfigError(f"{name} must be true or false, not {value!r:.40}")
        return flag

    def number(self, name: str, most: int) -> int | None:
        """Zero, like absence, asks for the default."""
        value = self.get(name)
        if value is None:
            return None
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not (0 <= number <= most and number.is_integer()):
            raise ConfigError(f"{name} must be a whole number up to {most}, not {value!r:.40}")
        return int(number) or None

    def seconds(self, name: str) -> float | None:
        milliseconds = self.number(name, _DAY_MS)
        return milliseconds / 1000 if milliseconds else None

    def words(self, name: str) -> tuple[str, ...]:
        value = self.get(name) or []
        if not isinstance(value, list) or not all(map(_is_line, value)):
            raise ConfigError(f"{name} must be a list of strings")
        return tuple(filter(None, (str(item).strip() for item in value)))

    def choice(self, name: str, default: Choice) -> Choice:
        choices = {choice.value: choice for choice in type(default)}
        if (value := self.text(name).lower() or default.value) not in choices:
            raise ConfigError(f"{name} must be one of {', '.join(choices)}, not {value!r:.40}")
        return choices[value]


def _targets(root: _Fields, ssh: _Fields, wsl: _Fields) -> tuple[list[Target], list[str]]:
    errors: list[str] = []
    entries = _entries(root.get("targets") or [], "targets")
    if path := root.path("targetsFile"):
        try:
            listed = read_json(Path(path))
            entries += _entries(_Fields(listed, path).get("targets") if isinstance(listed, dict) else listed, path)
        except ConfigError as error:
            errors.append(f"targetsFile: {error}")
    targets: dict[str, Target] = {}
    for place, entry in entries:
        try:
            target = _target(_Fields(entry, "a target"), root, ssh, wsl)
            if targets.setdefault(target.id.casefold(), target) is not target:
                raise ConfigError(f"duplicate id {target.id!r}")
        except ConfigError as error:
            errors.append(f"{place} was skipped: {error}")
    return list(targets.values()), errors


def _entries(listed: object, what: str) -> list[tuple[str, object]]:
    if not isinstance(listed, list):
        raise ConfigError(f"{what} must hold a list of targets")
    return [(f"{what}[{index}]", entry) for index, entry in enumerate(listed)]


def _target(fields: _Fields, root: _Fields, ssh: _Fields, wsl: _Fields) -> Target:
    kind = fields.choice("kind", Kind.SSH)
    user = fields.text("user")
    host = fields.text("host") or fields.text("hostname") or fields.text("ip")
    port = fields.number("port", 65535)
    identity_file = fields.path("identityFile") or ssh.path("identityFile")
    place: dict[str, Any]
    if kind == Kind.WSL:
        host = fields.text("distro") or host
        place = {
            "distro": host,
            "user": user or wsl.text("defaultUser") or "root",
            "channel": fields.choice("channel", Channel.AUTO),
            "port": fields.number("sshPort", 65535) or port or WSL_SSH_PORT,
        }
    elif kind == Kind.SSH:
        alias = fields.text("sshConfigHost")
        host = host or alias
        # A resolved config always says 22, which must not override the Port of an alias.
        shared_port = ssh.number("port", 65535)
        port = port or shared_port
        place = {
            "ssh_config_host": alias,
            "user": user or ssh.text("user"),
            "port": None if alias and port == 22 and not fields.get("port") else port,
        }
    else:
        host, place = host or "localhost", {}
    services = fields.words("services")
    if bad := [name for name in services if not is_name(name)]:
        raise ConfigError(f"{bad[0]!r:.80} is not a service name")
    target = Target(
        id=fields.text("id") or re.sub(r"[^a-z0-9._-]+", "-", "-".join(filter(None, (kind, user, host))).lower())[:64],
        name=fields.text("name") or host,
        kind=kind,
        host=host,
        identity_file=identity_file,
        strict_host_key_checking=fields.flag("strictHostKeyChecking"),
        allow_mutations=root.flag("allowMutations") and fields.flag("allowMutations"),
        tags=fields.words("tags"),
        services=services,
        timeout=fields.seconds("timeoutMs"),
        enabled=fields.flag("enabled"),
        **place,
    )
    if problem := target.problem():
        raise ConfigError(problem)
    return target


def _is_line(value: object) -> bool:
    return type(value) in (str, int) and not _NOT_IN_A_LINE.search(str(value))


def _expanded(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (Path's version raises on an unknown user, and turns "" into ".")
