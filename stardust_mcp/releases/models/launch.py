from dataclasses import dataclass, field, replace
from typing import Self

# The other settings only look at an app or stop it, so they can be mended while it runs.
_FIXED_AT_START = (
    "runner",
    "folder",
    "port",
    "start_command",
    "unit",
    "container",
    "config_scope",
    "shared_paths",
    "restart",
)


@dataclass(frozen=True, kw_only=True)
class Launch:
    """The settings with which an app is started, checked and stopped on one node. It is stored as JSON."""

    runner: str
    folder: str
    port: int | None
    start_command: str
    stop_command: str
    status_command: str
    unit: str
    container: str
    config_scope: str
    health_check: str
    health_timeout: int
    restart: str = "never"
    shared_paths: list[str] = field(default_factory=list)
    slot: str = ""  # such as port-8001, for an app that has two ports and so may run twice

    @property
    def home(self) -> str:
        """The folder of this copy of the app: its `current`, `env`, log and pid files. Copies share all else."""
        return f"{self.folder}/{self.slot}" if self.slot else self.folder

    @property
    def at_top(self) -> Self:
        """For the `current` and `env` of the folder itself, which follow the copy that serves."""
        return replace(self, slot="")

    def differences(self, other: Self) -> list[str]:
        """The settings that only a new start can change, by their names in a deploy set."""
        changed = [name for name in _FIXED_AT_START if getattr(self, name) != getattr(other, name)]
        changed += ["alternate_port"] if self.slot != other.slot and self.port == other.port else []
        return ["directory" if name == "folder" else name for name in changed]
