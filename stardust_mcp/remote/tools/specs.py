"""The names, parameters and effects of the seven tools."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from stardust_mcp.protocol.arguments import Parameters
from stardust_mcp.protocol.tools import Tool

Effect = Literal["read", "operate", "shell"]

MAX_INLINE_BYTES = 4194304


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    name: str
    description: str
    parameters: Parameters
    on_platform: bool
    effects: Mapping[str, Effect]  # by operation; "" for a tool that has none
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def read_only(self) -> bool:
        return set(self.effects.values()) == {"read"}

    @property
    def needs_target(self) -> bool:
        return "target" in self.parameters.schema["required"]

    def tool(self) -> Tool:
        return Tool(self.name, self.description, self.parameters.schema, self.read_only, not self.read_only)

    def effect(self, arguments: Mapping[str, Any]) -> Effect:
        """The level that a call needs. A `read` of files holds only within `readable_paths`."""
        return self.effects[arguments.get("operation", "")]

    def mutates(self, arguments: Mapping[str, Any]) -> bool:
        """Whether `allowMutations: false` refuses the call."""
        return self.effect(arguments) == "operate" or arguments.get("operation") == "upload"

    def clamp(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        clamped = dict(arguments)
        for name in self.ranges.keys() & arguments.keys():
            least, most = self.ranges[name]
            clamped[name] = max(least, min(int(arguments[name]), most))
        return clamped

    def time_limit(self, arguments: Mapping[str, Any], default: float) -> float:
        """The seconds that a call may take on its target."""
        clamped = self.clamp(arguments)
        if "timeoutMs" in clamped:
            return float(clamped["timeoutMs"] / 1000)
        return max(default, float(clamped["timeoutSec"] + 15)) if "timeoutSec" in clamped else default


class _Parameters(Parameters):
    def accept(self, arguments: object, *, names: Collection[str] = ()) -> dict[str, Any]:
        if (
            isinstance(arguments, dict) and type(arguments.get("target")) is int
        ):  # a node's id, as other actions give it
            arguments = arguments | {"target": str(arguments["target"])}
        return super().accept(arguments, names=names)


@dataclass(frozen=True)
class _Clamped:
    """An integer that is brought into range rather than refused, so its schema has no minimum or maximum."""

    description: str
    least: int
    most: int
    default: int | None = None

    def schema(self) -> dict[str, Any]:
        schema = {"type": "integer", "description": f"{self.description} Clamped to {self.least}..{self.most}."}
        return schema if self.default is None else {**schema, "default": self.default}


def _text(description: str, **more: Any) -> dict[str, Any]:
    return {"type": "string", "description": description, **more}


def _flag(description: str, default: bool = False) -> dict[str, Any]:
    return {"type": "boolean", "description": description, "default": default}


def _operate(*operations: str) -> dict[str, Effect]:
    return dict.fromkeys(operations, "operate")


_FILE_LEVELS = (
    " Transfers need the shell level, and so do list and read outside a node's readable_paths and writable_paths."
    " To change a file, prefer file_edit."
)


def _specs(on_platform: bool) -> dict[str, ToolSpec]:
    def spec(
        name: str,
        description: str,
        effects: Mapping[str, Effect],
        required: list[str],
        **given: dict[str, Any] | _Clamped,
    ) -> ToolSpec:
        exact = " Anything but a read needs the exact id or name." if on_platform else ""
        properties = {"target": _text(f"A target's id or name, or a unique part of its id, name or host.{exact}")}
        if "operation" in required:
            properties["operation"] = {"type": "string", "enum": list(effects)}
        properties |= {key: value.schema() if isinstance(value, _Clamped) else value for key, value in given.items()}
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return ToolSpec(
            name=name,
            description=description,
            parameters=_Parameters(schema),
            on_platform=on_platform,
            effects=effects,
            ranges={key: (value.least, value.most) for key, value in given.items() if isinstance(value, _Clamped)},
        )

    if on_platform:
        this_side = {
            "content": _text("upload: the file's content.", contentMediaType="application/octet-stream"),
            "encoding": _text("upload: how content is written.", enum=["utf-8", "base64"], default="utf-8"),
            "literalMask": _flag("upload: each [MASKED] in content is meant as that text, and hides no secret."),
            "localPath": _text("Refused on this server. Upload takes content, and download returns it in base64."),
        }
    else:
        this_side = {"localPath": _text("upload, download: the file on the machine that runs this server.")}

    specs = (
        spec(
            "remote_status",
            "Show the targets and their health. It says whether each is online, with its CPU, memory, disks, "
            "containers and top processes. Start here to learn their names. Figures come from the last probe, and "
            "staleMs is their age.",
            {"": "read"},
            [],
            refresh=_flag("Probe now, and wait for the answer."),
        ),
        spec(
            "remote_exec",
            "Run a command line in a target's POSIX sh. It has no terminal and no stdin, and returns its stdout, "
            "stderr and exit code. At the time-out it is killed, survivors are named, and the output so far is kept. "
            "Prefer the other tools for files, containers, services and processes.",
            {"": "shell"},
            ["target", "command"],
            command=_text("The command line."),
            timeoutMs=_Clamped("The time-out in milliseconds.", 3000, 600000),
            maxBytes=_Clamped("How much of each stream to return.", 1024, MAX_INLINE_BYTES, 65536),
        ),
        spec(
            "remote_files",
            "List a folder, or read, upload or download a file. read gives the start of a text file. Transfers are "
            "checked by SHA-256, and a broken one leaves the old file. An upload always replaces an existing file."
            + (_FILE_LEVELS if on_platform else ""),
            {"list": "read", "read": "read", "upload": "shell", "download": "shell"},
            ["target", "operation", "remotePath"],
            remotePath=_text("An absolute path on the target."),
            **this_side,
            makeDirs=_flag("upload: create missing folders."),
            mode=_text('upload: octal permissions, such as "0644". A replaced file otherwise keeps its own.'),
            overwrite=_flag("download: replace an existing local file. It does not hold back an upload."),
            maxBytes=_Clamped("read: how much to return.", 1, MAX_INLINE_BYTES, 262144),
        ),
        spec(
            "remote_docker",
            "List, control or read the logs of Docker containers. It can start, stop, restart, pause or unpause one.",
            {"ps": "read", "logs": "read", **_operate("start", "stop", "restart", "pause", "unpause")},
            ["target", "operation"],
            container=_text("A container's name or id. Every operation but ps needs it."),
            all=_flag("ps: include stopped containers.", True),
            lines=_Clamped("logs: how many of the last lines.", 1, 5000, 100),
            since=_text('logs: an age such as "30m", or an ISO 8601 time.'),
            grep=_text("logs: only lines that contain this literal text."),
            maxBytes=_Clamped("logs: how much to return.", 1024, MAX_INLINE_BYTES, 65536),
            timeoutSec=_Clamped("stop, restart: seconds to wait before killing.", 0, 585),
        ),
        spec(
            "remote_services",
            "Show, start, stop, restart or reload system services. Uses systemctl where "
            "systemd is running, else service.",
            {"status": "read", **_operate("start", "stop", "restart", "reload")},
            ["target", "operation"],
            services={
                "type": "array",
                "items": {"type": "string"},
                "maxItems": 100,
                "description": "status: which ones. Default: the target's list, else ssh, sshd, docker, cron, nginx.",
            },
            service=_text("The service to act on."),
        ),
        spec(
            "remote_processes",
            "List a target's busiest processes, or send one a signal. kill needs confirm: true, and never "
            "touches PID 1. `killed` says whether the process was then seen to end.",
            {"list": "read", "kill": "operate"},
            ["target", "operation"],
            sort=_text("list: the order.", enum=["cpu", "mem"], default="cpu"),
            limit=_Clamped("list: how many.", 1, 200, 15),
            filter=_text("list: literal text in the user or command, in any case."),
            pid={"type": "integer", "description": "kill: the process."},
            signal=_text("kill: a signal's name, such as TERM, KILL or HUP.", default="TERM"),
            confirm=_flag("kill: must be true."),
        ),
        spec(
            "remote_panel",
            "The totals of targets. It also says where the panel's state is kept. This server cannot open a window, "
            'so use action "status".',
            {"": "read"},
            ["action"],
            action={"type": "string", "enum": ["open", "status"]},
        ),
    )
    return {each.name: each for each in specs}


SPECS: Mapping[str, ToolSpec] = _specs(on_platform=False)
PLATFORM_SPECS: Mapping[str, ToolSpec] = _specs(on_platform=True)
